/*
 * pmem.c
 *	  The simulated machine's persistent memory, behind core/ring/persist.h.
 */
#include "postgres.h"

#include "core/ring/holder.h"
#include "core/ring/persist.h"
#include "tap-tests/powercut/ring/machine.h"

static bool
check_environment(NvwalError *err)
{
	return true;
}

static char *
map(const char *path, size_t *length, bool *is_pmem, NvwalError *err)
{
	File *file = FindFile(path);

	*length = file->length;
	*is_pmem = machine.medium != NVWAL_MEDIUM_FILE;
	return file->cached;
}

static void
unmap(char *base, size_t length)
{
}

/* This platform reports nothing about its health. */
static NvwalShutdowns
count_shutdowns(int fd)
{
	return (NvwalShutdowns){0};
}

static bool
has_bad_block(int fd, size_t offset, size_t length, bool about_to_load)
{
	return false;
}

NvwalPlatform
NvwalAskPlatform(int fd, NvwalAlarms *alarms)
{
	return (NvwalPlatform){.persistence = NVWAL_PERSISTENCE_OK, .has_region = true};
}

NvwalPlatform
NvwalAskPlatformAgain(int fd, NvwalAlarms alarms)
{
	return NvwalAskPlatform(fd, &alarms);
}

/* As with flock(), nobody contends for the ring. */
bool
NvwalHolderTake(NvwalHolder *holder)
{
	holder->boot = 1;
	return true;
}

void
NvwalHolderRelease(NvwalHolder *holder)
{
}

bool
NvwalHolderExists(NvwalHolder *holder)
{
	return false;
}

/* Widen a range of the ring to whole units, and return its offset. */
static size_t
widen(const File *ring, const void *address, size_t *length, size_t unit)
{
	size_t offset = (const char *) address - ring->cached;
	size_t start = TYPEALIGN_DOWN(unit, offset);

	if (offset > ring->length || *length > ring->length - offset)
		Violation("a flush goes beyond the ring");
	*length = TYPEALIGN(unit, offset + *length) - start;
	return start;
}

/* On an ordinary file this reaches only the page cache. */
static void
flush_lines(const void *address, size_t length)
{
	const File *ring = FindFile(RING_PATH);
	Flushes *unfenced = &machine.unfenced[machine.process];
	size_t start = widen(ring, address, &length, NVWAL_CACHE_LINE);

	PersistenceStep();
	if (machine.medium == NVWAL_MEDIUM_FILE)
		return;
	memcpy(machine.flushed + start, ring->cached + start, length);

	/* A flush that is never fenced promises nothing, so it can be forgotten. */
	unfenced->count %= lengthof(unfenced->ranges);
	unfenced->ranges[unfenced->count].start = start;
	unfenced->ranges[unfenced->count++].length = length;
}

static void
copy_lines(void *destination, const void *source, size_t length)
{
	flush_lines(memcpy(destination, source, length), length);
}

static void
fence(void)
{
	File *ring = FindFile(RING_PATH);
	Flushes *unfenced = &machine.unfenced[machine.process];

	PersistenceStep();
	for (int i = 0; i < unfenced->count; i++)
	{
		size_t start = unfenced->ranges[i].start;

		memcpy(ring->durable + start, machine.flushed + start, unfenced->ranges[i].length);
	}
	unfenced->count = 0;
}

/* An RDMA flush saves just the bytes that were written.  No later fence undoes it. */
void
PersistRemotely(const void *address, size_t length)
{
	File *ring = FindFile(RING_PATH);
	size_t start = widen(ring, address, &length, 1);

	memcpy(ring->durable + start, address, length);
	memcpy(machine.flushed + start, address, length);
}

static int
sync_pages(const void *address, size_t length)
{
	File *ring = FindFile(RING_PATH);
	size_t start = widen(ring, address, &length, NVWAL_HEADER_PAGE);

	PersistenceStep();
	memcpy(ring->durable + start, ring->cached + start, length);
	return 0;
}

/* The explorer is linked without core/ring's persist.c, platform.c and holder.c. */
NvwalPmemOps NvwalPmem = {
	.flush_lines = flush_lines,
	.copy_lines = copy_lines,
	.fence = fence,
	.sync_pages = sync_pages,
	.check_environment = check_environment,
	.map = map,
	.unmap = unmap,
	.count_shutdowns = count_shutdowns,
	.has_bad_block = has_bad_block,
};
