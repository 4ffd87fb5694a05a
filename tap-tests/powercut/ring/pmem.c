/*
 * pmem.c
 *	  libpmem on the simulated machine.
 */
#include "postgres.h"

#include <libpmem.h>

#include "tap-tests/powercut/ring/machine.h"

struct pmem2_source;
extern int sim_pmem2_source_from_fd(struct pmem2_source **source, int fd);

SIMULATE(pmem_map_file);
SIMULATE(pmem_unmap);
SIMULATE(pmem_flush);
SIMULATE(pmem_drain);
SIMULATE(pmem_msync);

/* This platform reports nothing about its health. */
int
sim_pmem2_source_from_fd(struct pmem2_source **source, int fd)
{
	return -1;
}

void *
sim_pmem_map_file(const char *path, size_t length, int flags, mode_t mode, size_t *mapped,
				  int *is_pmem)
{
	File *file = FindFile(path);

	*mapped = file->length;
	*is_pmem = machine.medium != NVWAL_MEDIUM_FILE;
	return file->cached;
}

int
sim_pmem_unmap(void *address, size_t length)
{
	return 0;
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
void
sim_pmem_flush(const void *address, size_t length)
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

void
sim_pmem_drain(void)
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

int
sim_pmem_msync(const void *address, size_t length)
{
	File *ring = FindFile(RING_PATH);
	size_t start = widen(ring, address, &length, NVWAL_HEADER_PAGE);

	PersistenceStep();
	memcpy(ring->durable + start, ring->cached + start, length);
	return 0;
}
