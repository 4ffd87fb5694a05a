/*
 * buffers.c
 *	  Huge pages for the WAL buffers of staged mode.
 *
 * Each backend faults the buffers in for itself, under an insertion lock that
 * others' flushes wait for.  Beside an fsync nobody would notice.  The main
 * shared memory has huge pages only if the operator has reserved some, and is
 * not aligned for transparent ones, so the buffers get a mapping of their own.
 */
#include "postgres.h"

#include <linux/mman.h>
#include <sys/mman.h>

#include "core/server/server.h"
#include "core/server/settings.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/pg_shmem.h"

#define HUGE_PAGE (2 * NVWAL_MB)

static char *reserved = NULL;
static Size reserved_size;

/* Only in a process that will not touch the WAL buffers again */
void
NvwalUnmapBuffers(void)
{
	if (reserved != NULL)
		munmap(reserved, reserved_size);
	reserved = NULL;
}

static void
unmap_at_exit(int code, Datum arg)
{
	NvwalUnmapBuffers();
}

/* NULL, with errno set, if the kernel has no huge pages to give. */
static char *
map_huge_pages(Size size)
{
#ifdef MADV_COLLAPSE
	char *start;

	reserved_size = size + HUGE_PAGE;
	start = mmap(NULL, reserved_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (start == MAP_FAILED)
		return NULL;
	reserved = start;

	start = mmap((char *) TYPEALIGN(HUGE_PAGE, start), size, PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	if (start == MAP_FAILED)
		return NULL;

	/* The kernel collapses only what has been touched. */
	memset(start, 0, size);
	return madvise(start, size, MADV_COLLAPSE) == 0 ? start : NULL;
#else
	errno = ENOTSUP;
	return NULL;
#endif
}

/* Where the WAL buffers are to lie.  "usual" is their place in the main shared memory. */
char *
NvwalPlaceBuffers(char *usual, Size size)
{
	char *own;

	if (nvwal_path[0] == '\0' || nvwal_insert_mode != NVWAL_INSERT_STAGED ||
		huge_pages == HUGE_PAGES_OFF || huge_pages_status == HUGE_PAGES_ON)
		return usual;

	own = map_huge_pages(TYPEALIGN(HUGE_PAGE, size));
	if (own == NULL)
	{
		ereport(IsPostmasterEnvironment ? LOG : DEBUG1,
				errmsg("could not put the WAL buffers in transparent huge pages: %m"),
				errdetail("New sessions will write WAL a little more slowly."),
				errhint("Reserve huge pages for the server, or set \"huge_pages\" to \"off\"."));
		NvwalUnmapBuffers();
		return usual;
	}
	on_shmem_exit(unmap_at_exit, 0);
	return own;
}
