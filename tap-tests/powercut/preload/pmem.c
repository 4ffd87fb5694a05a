/*
 * pmem.c
 *	  libpmem, on a medium that gets only what is flushed and fenced.
 */
#include "c.h"

#include <fcntl.h>
#include <libpmem.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/ring/format.h"
#include "tap-tests/powercut/preload/preload.h"

INTERPOSE(pmem_map_file);
INTERPOSE(pmem_flush);
INTERPOSE(pmem_drain);

static char *cached;
static char *medium;
static size_t medium_length;

/* What this process has flushed since its last fence, as offsets */
static struct
{
	size_t start;
	size_t end;
} flushed[64];
static size_t nflushed;

void *
sim_pmem_map_file(const char *path, size_t length, int flags, mode_t mode, size_t *mapped,
				  int *is_pmem)
{
	char state[MAXPGPATH];
	int fd;

	cached = REAL(pmem_map_file)(path, length, flags, mode, mapped, is_pmem);
	Require(cached != NULL, path);
	Require(symlink(path, StatePath(state, ".", "ring")) == 0 || errno == EEXIST, state);

	if (medium != NULL)
		munmap(medium, medium_length);
	fd = open(StatePath(state, ".", "medium"), O_RDWR | O_CREAT, 0600);
	Require(fd >= 0 && ftruncate(fd, (off_t) *mapped) == 0, state);
	close(fd);
	medium = MapFile(state, &medium_length);
	return cached;
}

void
sim_pmem_flush(const void *address, size_t length)
{
	size_t start = (const char *) address - cached;

	PersistenceStep();
	Require(start + length <= medium_length, "flush outside the ring");
	Require(nflushed < lengthof(flushed), "too many flushes without a fence");
	flushed[nflushed].start = TYPEALIGN_DOWN(NVWAL_CACHE_LINE, start);
	flushed[nflushed++].end = TYPEALIGN(NVWAL_CACHE_LINE, start + length);
}

/*
 * The lock keeps an older value of a line from overwriting a newer one.  Copying
 * by words tears none that another process is changing.
 */
void
sim_pmem_drain(void)
{
	PersistenceStep();
	LockState();
	for (size_t i = 0; i < nflushed; i++)
	{
		for (size_t at = flushed[i].start; at < flushed[i].end; at += sizeof(uint64))
			*(volatile uint64 *) (medium + at) = *(volatile uint64 *) (cached + at);
	}
	nflushed = 0;
	UnlockState();
}

void
CutRing(Luck *luck)
{
	char path[MAXPGPATH];
	size_t ring_length;
	size_t durable_length;
	char *ring = MapFile(StatePath(path, ".", "ring"), &ring_length);
	char *durable = MapFile(StatePath(path, ".", "medium"), &durable_length);
	size_t length = Min(ring_length, durable_length);

	if (ring == NULL || durable == NULL)
		return;
	Tear(durable, ring, length, luck);
	memcpy(ring, durable, length);
	munmap(ring, ring_length);
	munmap(durable, durable_length);
}
