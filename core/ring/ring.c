/*
 * ring.c
 *	  Storing WAL in the ring, and reading it back.
 */
#include "c.h"

#include "core/ring/persist.h"
#include "core/ring/ring.h"

/* Store WAL, all of it below NvwalRingLimit(), for NvwalRingAdvance(). */
bool
NvwalRingCopyIn(const NvwalRing *ring, XLogRecPtr start, const char *source, size_t length,
				NvwalError *err)
{
	XLogRecPtr end = start + length;

	Assert(end <= NvwalRingLimit(ring));
	while (start < end)
	{
		size_t span = NvwalSpan(ring->capacity, start, end);

		if (!NvwalCopy(&ring->medium, NvwalRingAddress(ring, start), source, span, err))
			return false;
		start += span;
		source += span;
	}
	return true;
}

/* Flush WAL that others have stored in place, for NvwalRingAdvance(). */
bool
NvwalRingFlushRange(const NvwalRing *ring, XLogRecPtr start, XLogRecPtr end, NvwalError *err)
{
	while (start < end)
	{
		size_t span = NvwalSpan(ring->capacity, start, end);

		if (!NvwalFlush(&ring->medium, NvwalRingAddress(ring, start), span, err))
			return false;
		start += span;
	}
	return true;
}

/*
 * Raise the durable position.  This process must have copied in or flushed
 * everything up to it from some earlier value of NvwalRingDurable().
 *
 * 1. Fence.  The WAL must be durable before the position that vouches for it,
 *	  which a cache may evict as soon as it is stored.
 * 2. Raise the position in the header, and persist it.  It must be durable
 *	  before anyone acts on it.
 * 3. Publish it.
 */
bool
NvwalRingAdvance(const NvwalRing *ring, XLogRecPtr durable, NvwalError *err)
{
	XLogRecPtr *position = &NvwalRingHeader(ring)->durable;

	NvwalFence(&ring->medium);
	NvwalRaise(position, durable);

	/* Even if someone else has raised it further: they may not have flushed it yet. */
	if (!NvwalPersist(&ring->medium, position, sizeof(*position), err))
		return false;
	NvwalRaise(&ring->shared->durable, durable);
	return true;
}

/*
 * Add WAL at the durable position, for a ring with a single writer.  Returns
 * how many bytes fitted and are now durable, or -1.
 */
ssize_t
NvwalRingAppend(const NvwalRing *ring, const char *source, size_t length, NvwalError *err)
{
	XLogRecPtr start = NvwalRingDurable(ring);
	size_t room = NvwalRingLimit(ring) - start;

	length = Min(length, room);
	if (length > 0 &&
		!(NvwalRingCopyIn(ring, start, source, length, err) &&
		  NvwalRingAdvance(ring, start + length, err)))
		return -1;
	return (ssize_t) length;
}

/*
 * Read the first part of the *length bytes of WAL at "start".
 *
 * Returns true if that part was in the ring and is now in "buffer", or false
 * if the caller must read it from pg_wal.  Either way *length is cut down to
 * the size of the part, and the caller comes back for the rest.
 */
bool
NvwalRingRead(const NvwalRing *ring, TimeLineID timeline, XLogRecPtr start, char *buffer,
			  size_t *length)
{
	for (;;)
	{
		uint64 generation = __atomic_load_n(&ring->shared->generation, __ATOMIC_ACQUIRE);
		XLogRecPtr drained;
		XLogRecPtr durable;
		size_t span;

		if (NvwalRingTimeline(ring) != timeline)
			return false;
		drained = NvwalRingDrained(ring);
		durable = NvwalRingDurable(ring);
		if (start < drained)
		{
			*length = Min(*length, drained - start);
			return false;
		}
		if (start >= durable)
			return false;

		span = NvwalSpan(ring->capacity, start, Min(start + *length, durable));
		memcpy(buffer, NvwalRingAddress(ring, start), span);

		/* The space is reused only after a drain past it, or a rebase. */
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (NvwalRingDrained(ring) <= start &&
			__atomic_load_n(&ring->shared->generation, __ATOMIC_ACQUIRE) == generation)
		{
			*length = span;
			return true;
		}
	}
}
