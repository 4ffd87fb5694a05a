/*
 * ring.h
 *	  An open ring, and the WAL in it.
 *
 * Who may do what at the same time:
 *
 * - Reading needs no lock, and may run beside anything.
 * - NvwalRingCopyIn() has one caller at a time: a writer that slept for a lap
 *	 would overwrite newer WAL.  NvwalRingFlushRange() and NvwalRingAdvance()
 *	 may have many.
 * - Draining (drain.h) and changing the state (header.h) have one caller at a
 *	 time between them.  The state changes only while nobody writes WAL.
 *
 * This code takes no locks itself; its callers keep these rules.
 */
#ifndef NVWAL_RING_H
#define NVWAL_RING_H

#include "core/ring/medium.h"

/*
 * What all users of a ring see; in the server, this is shared memory.  A
 * position is published here only after it is durable in the header, whose
 * own copy may be visible earlier and so is never consulted.  The exception is a
 * ring that was loaded with records; NvwalDrainAll() brings its header up to date.
 *
 * The positions are read and written with the compiler's atomic built-ins,
 * because PostgreSQL's atomics are not available to client programs.
 */
typedef struct NvwalShared
{
	XLogRecPtr durable pg_attribute_aligned(PG_CACHE_LINE_SIZE);

	XLogRecPtr drained pg_attribute_aligned(PG_CACHE_LINE_SIZE);
	uint64 generation;
	TimeLineID timeline; /* 0 unless the ring is active */

	/* Only for whoever may drain */
	NvwalState state pg_attribute_aligned(PG_CACHE_LINE_SIZE);
	NvwalSeam seam;	   /* the one at drained */
	XLogRecPtr padded; /* we have filled the file with zeros from drained up to here */
} NvwalShared;

/* Does not change once the ring is claimed, so children inherit it by fork. */
typedef struct NvwalRing
{
	NvwalMedium medium;
	uint64 capacity;
	NvwalShared *shared;
} NvwalRing;

static inline NvwalHeader *
NvwalRingHeader(const NvwalRing *ring)
{
	return (NvwalHeader *) ring->medium.base;
}

static inline char *
NvwalRingData(const NvwalRing *ring)
{
	return ring->medium.base + NVWAL_HEADER_SIZE;
}

static inline char *
NvwalRingAddress(const NvwalRing *ring, XLogRecPtr position)
{
	return NvwalRingData(ring) + position % ring->capacity;
}

/* How much of [start, end) lies in one piece before the ring wraps. */
static inline size_t
NvwalSpan(uint64 capacity, XLogRecPtr start, XLogRecPtr end)
{
	return Min(end - start, capacity - start % capacity);
}

static inline XLogRecPtr
NvwalRingDurable(const NvwalRing *ring)
{
	return __atomic_load_n(&ring->shared->durable, __ATOMIC_ACQUIRE);
}

static inline XLogRecPtr
NvwalRingDrained(const NvwalRing *ring)
{
	return __atomic_load_n(&ring->shared->drained, __ATOMIC_ACQUIRE);
}

static inline TimeLineID
NvwalRingTimeline(const NvwalRing *ring)
{
	return __atomic_load_n(&ring->shared->timeline, __ATOMIC_ACQUIRE);
}

static inline bool
NvwalRingIsMemory(const NvwalRing *ring)
{
	return ring->medium.kind == NVWAL_MEDIUM_MEMORY;
}

/* Raise a word that others may be raising too. */
static inline void
NvwalRaise(uint64 *word, uint64 target)
{
	uint64 seen = __atomic_load_n(word, __ATOMIC_RELAXED);

	while (
		seen < target &&
		!__atomic_compare_exchange_n(word, &seen, target, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
		;
}

/*
 * WAL may be stored below this position.  It is a page boundary, so a writer
 * may touch the whole of any page that it may touch at all.
 */
static inline XLogRecPtr
NvwalRingLimit(const NvwalRing *ring)
{
	XLogRecPtr drained = NvwalRingDrained(ring);

	return drained - drained % XLOG_BLCKSZ + ring->capacity;
}

extern bool NvwalRingCopyIn(const NvwalRing *ring, XLogRecPtr start, const char *source,
							size_t length, NvwalError *err);
extern bool NvwalRingFlushRange(const NvwalRing *ring, XLogRecPtr start, XLogRecPtr end,
								NvwalError *err);
extern bool NvwalRingAdvance(const NvwalRing *ring, XLogRecPtr durable, NvwalError *err);
extern ssize_t NvwalRingAppend(const NvwalRing *ring, const char *source, size_t length,
							   NvwalError *err);
extern bool NvwalRingRead(const NvwalRing *ring, TimeLineID timeline, XLogRecPtr start,
						  char *buffer, size_t *length);

#endif /* NVWAL_RING_H */
