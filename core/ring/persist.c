/*
 * persist.c
 *	  Persistent memory through libpmem and libpmem2, which no other file calls.
 */
#include "postgres.h"

#include <fcntl.h>
#include <libpmem.h>
#include <libpmem2.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/hashfn.h"
#include "core/ring/persist.h"

/*
 * The server's own copy of libpmem can flush and copy, but would crash if it were
 * asked about a device.  Such calls go to the shared libraries.
 */
#ifdef FRONTEND
#define SHARED(function) function
#else
#include "core/ring/libraries.h"
#define SHARED(function) ((__typeof__(function) *) NvwalLibraryFunction(#function))
#endif

/* Elsewhere a fence and the atomics around it do not keep the order that we rely on. */
#ifndef __x86_64__
#error "nvwal runs only on x86-64"
#endif

#define READ_SIZE (16 * NVWAL_MB)

/* Past the caches: nobody is about to read these bytes on this CPU. */
static void
copy_lines(void *destination, const void *source, size_t length)
{
	pmem_memcpy(destination, source, length, PMEM_F_MEM_NONTEMPORAL | PMEM_F_MEM_NODRAIN);
}

/* libpmem obeys these even in release builds, and says nothing. */
static bool
check_environment(NvwalError *err)
{
	static const char *const names[] = {"PMEM_NO_FLUSH", "PMEM_IS_PMEM_FORCE"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		const char *value = getenv(names[i]);

		if (value == NULL || strcmp(value, "0") == 0)
			continue;
		NvwalFail(err, NVWAL_ERROR_REFUSED, "environment variable %s is set", names[i]);
		NvwalDetail(err, "It can make libpmem leave commits in volatile memory.");
		return NvwalHint(err, "Unset it.  For a trial without persistent memory, use %s.",
						 NVWAL_EMULATE_SWITCH);
	}
	return true;
}

/*
 * libpmem2 asks these two libraries about a device.  Their newer releases print an
 * error for each file in sysfs that only root may read, though none is needed.
 */
static bool
make_source(struct pmem2_source **source, int fd)
{
	setenv("NDCTL_LOG", "0", false);
	setenv("DAXCTL_LOG", "0", false);
	return SHARED(pmem2_source_from_fd)(source, fd) == 0;
}

/* libpmem would put a device of one 1 GB page at an address that is not aligned for it. */
static char *
map_device(const char *path, size_t *length, NvwalError *err)
{
	int fd = open(path, O_RDWR | O_CLOEXEC);
	struct pmem2_source *source = NULL;
	char *base = MAP_FAILED;

	if (fd >= 0 && make_source(&source, fd) && SHARED(pmem2_source_size)(source, length) == 0)
		base = mmap(NULL, *length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (base == MAP_FAILED)
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not map ring \"%s\": %m", path);
	SHARED(pmem2_source_delete)(&source);
	if (fd >= 0)
		close(fd);
	return base != MAP_FAILED ? base : NULL;
}

static char *
map(const char *path, size_t *length, bool *is_pmem, NvwalError *err)
{
	struct stat st;
	int answer = 0;
	char *base;

	*is_pmem = stat(path, &st) == 0 && S_ISCHR(st.st_mode);
	if (*is_pmem)
		return map_device(path, length, err);
	base = SHARED(pmem_map_file)(path, 0, 0, 0, length, &answer);
	if (base == NULL)
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not map ring \"%s\": %s", path,
				  SHARED(pmem_errormsg)());
	*is_pmem = answer != 0;
	return base;
}

static void
unmap(char *base, size_t length)
{
#ifndef FRONTEND
	/* libpmem's list of its mappings has gone with it. */
	if (!NvwalLibrariesLoaded())
	{
		munmap(base, length);
		return;
	}
#endif
	SHARED(pmem_unmap)(base, length);
}

/* A device without modules has a count too, which is always 0. */
static NvwalShutdowns
count_shutdowns(int fd)
{
	struct pmem2_source *source;
	NvwalShutdowns shutdowns = {0};
	char modules[1024] = "";
	size_t length = sizeof(modules);
	uint64_t count;

	if (!make_source(&source, fd))
		return shutdowns;
	if (SHARED(pmem2_source_device_usc)(source, &count) == 0 &&
		SHARED(pmem2_source_device_id)(source, modules, &length) == 0 && modules[0] != '\0')
	{
		shutdowns.device =
			hash_bytes_extended((unsigned char *) modules, (int) strlen(modules), 0) | 1;
		shutdowns.count = count;
	}
	SHARED(pmem2_source_delete)(&source);
	return shutdowns;
}

static bool
lists_bad_block(const struct pmem2_source *source, size_t offset, size_t length)
{
	struct pmem2_badblock_context *list;
	struct pmem2_badblock block;
	bool found = false;

	if (SHARED(pmem2_badblock_context_new)(&list, source) != 0)
		return false;
	while (!found && SHARED(pmem2_badblock_next)(list, &block) == 0)
		found = block.offset < offset + length && offset < block.offset + block.length;
	SHARED(pmem2_badblock_context_delete)(&list);
	return found;
}

/* On a DAX device each read maps the whole device anew, so make few. */
static bool
read_fails(struct pmem2_source *source, size_t offset, size_t length)
{
	char page[NVWAL_HEADER_PAGE];
	char *large = malloc(Min(length, READ_SIZE));
	size_t size = large != NULL ? READ_SIZE : sizeof(page);
	bool failed = false;

	for (size_t done = 0; done < length && !failed; done += size)
		failed = SHARED(pmem2_source_pread_mcsafe)(source, large != NULL ? large : page,
												   Min(size, length - done),
												   offset + done) == PMEM2_E_IO_FAIL;
	free(large);
	return failed;
}

/*
 * The list may be incomplete, and on a DAX device only root can read it.  So
 * what we are about to load is first read in a way that survives a bad block.
 */
static bool
has_bad_block(int fd, size_t offset, size_t length, bool about_to_load)
{
	struct pmem2_source *source;
	bool found;

	if (!make_source(&source, fd))
		return false;
	found = lists_bad_block(source, offset, length) ||
		(about_to_load && read_fails(source, offset, length));
	SHARED(pmem2_source_delete)(&source);
	return found;
}

static bool
saves_caches(void)
{
	return pmem_has_auto_flush() == 1;
}

NvwalPmemOps NvwalPmem = {
	.flush_lines = pmem_flush,
	.copy_lines = copy_lines,
	.fence = pmem_drain,
	.sync_pages = pmem_msync,
	.check_environment = check_environment,
	.map = map,
	.unmap = unmap,
	.count_shutdowns = count_shutdowns,
	.has_bad_block = has_bad_block,
	.saves_caches = saves_caches,
};
