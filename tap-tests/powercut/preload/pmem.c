/*
 * pmem.c
 *	  A medium that gets only what is flushed and fenced, behind core/ring/persist.h.
 */
#include "c.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/ring/persist.h"
#include "tap-tests/powercut/preload/preload.h"

/* The server exports it.  A program that is run only to cut the power has none. */
#pragma weak NvwalPmem

static NvwalPmemOps real;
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

static char *
map(const char *path, size_t *mapped, bool *is_pmem, NvwalError *err)
{
	char state[MAXPGPATH];
	int fd;

	cached = real.map(path, mapped, is_pmem, err);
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

static void
flush_lines(const void *address, size_t length)
{
	size_t start = (const char *) address - cached;

	PersistenceStep();
	Require(start + length <= medium_length, "flush outside the ring");
	Require(nflushed < lengthof(flushed), "too many flushes without a fence");
	flushed[nflushed].start = TYPEALIGN_DOWN(NVWAL_CACHE_LINE, start);
	flushed[nflushed++].end = TYPEALIGN(NVWAL_CACHE_LINE, start + length);
}

static void
copy_lines(void *destination, const void *source, size_t length)
{
	flush_lines(memcpy(destination, source, length), length);
}

/*
 * The lock keeps an older value of a line from overwriting a newer one.  Copying
 * by words tears none that another process is changing.
 */
static void
fence(void)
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

/* A server that escaped the simulation would lose nothing, and pass every test. */
void
SimulatePmem(void)
{
	Require(&NvwalPmem != NULL, "the server does not export NvwalPmem");
	real = NvwalPmem;
	NvwalPmem.map = map;
	NvwalPmem.flush_lines = flush_lines;
	NvwalPmem.copy_lines = copy_lines;
	NvwalPmem.fence = fence;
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
