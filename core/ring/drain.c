/*
 * drain.c
 *	  Moving WAL from the ring to segment files.
 *
 * This one routine serves the primary, the standby, start-up and the tools.
 * It waits for nothing but its own I/O, so it can run under the WAL insertion
 * locks.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog_internal.h"
#include "core/ring/drain.h"
#include "core/ring/header.h"
#include "core/ring/records.h"
#include "core/ring/window.h"
#include "utils/memutils.h"

/* Bounds how long someone who needs a little room waits for one step. */
#define MAX_STEP (8 * NVWAL_MB)

/*
 * The seam after draining [start, end), which lies in one piece.  Zeros, which
 * fill a segment after a WAL switch, would match any unused file, so the sample
 * is the last block that is not all zeros, from an earlier step if need be.
 */
static NvwalSeam
next_seam(const NvwalRing *ring, XLogRecPtr start, XLogRecPtr end)
{
	NvwalSeam seam = ring->shared->seam;

	seam.position = end;
	while (end > start)
	{
		uint32 length = Min(end - start, NVWAL_MAX_SAMPLE);
		const char *sample;

		end -= length;
		sample = NvwalRingAddress(ring, end);
		if (!pg_memory_is_all_zeros(sample, length))
		{
			seam.sample_start = end;
			seam.sample_length = length;
			seam.sample_crc = NvwalChecksum(sample, length);
			break;
		}
	}
	return seam;
}

/*
 * Write [start, end), which lies in one segment and one piece, and sync it.
 *
 * A primary fills the last page with zeros, as stock PostgreSQL does, lest the
 * old contents of a recycled file be read as the start of a WAL record.  A
 * standby must not: after its stream restarts, acknowledged WAL lies there.
 * Each page needs that only once.
 */
static bool
write_range(const NvwalRing *ring, const NvwalSegments *segments, XLogRecPtr start, XLogRecPtr end,
			NvwalError *err)
{
	const NvwalState *state = &ring->shared->state;
	XLogSegNo segno = start / segments->segment_size;
	off_t offset = (off_t) XLogSegmentOffset(start, segments->segment_size);
	size_t length = end - start;
	XLogRecPtr page_end = TYPEALIGN64(XLOG_BLCKSZ, end);
	bool pads = (state->flags & NVWAL_PRIMARY) && page_end != ring->shared->padded;
	size_t padding = pads ? page_end - end : 0;
	char path[MAXPGPATH];
	int fd = segments->open(segments, state->timeline, segno, err);
	bool ok;

	if (fd < 0)
		return false;
	NvwalSegmentPath(segments, state->timeline, segno, path);
	ok = segments->write(fd, path, NvwalRingAddress(ring, start), length, offset, err) &&
		(padding == 0 || segments->write(fd, path, NULL, padding, offset + (off_t) length, err)) &&
		segments->sync(fd, path, err);
	if (segments->done != NULL)
		segments->done();
	else
		close(fd);
	if (ok && pads)
		ring->shared->padded = page_end;
	return ok;
}

/* A new file would lack its start, and could be archived or sent on as WAL. */
static bool
is_obsolete(const NvwalRing *ring, const NvwalSegments *segments, XLogRecPtr start)
{
	const NvwalState *state = &ring->shared->state;

	return !(state->flags & NVWAL_PRIMARY) && start % segments->segment_size != 0 &&
		segments->was_removed != NULL &&
		segments->was_removed(segments, state->timeline, start / segments->segment_size);
}

/*
 * Drain some of [drained, durable), if there is any.  After a failure, drained
 * has not moved and the next step writes the same WAL again.
 *
 * 1. Write and sync the file.  It must be durable before drained passes what is
 *	  in it, since writers may then reuse the space.
 * 2. Announce a finished segment.  If this came last, a crash could leave one
 *	  that is never archived; this way it is at worst announced twice.
 * 3. Take the seam from the ring, while that WAL cannot be overwritten.
 * 4. Move drained.
 * 5. If that was all, the window has only what became durable since we began.
 */
bool
NvwalDrainStep(const NvwalRing *ring, const NvwalSegments *segments, NvwalError *err)
{
	const NvwalState *state = &ring->shared->state;
	int64 began = NvwalRingIsMemory(ring) ? NvwalClock() : 0;
	XLogRecPtr start = NvwalRingDrained(ring);
	XLogRecPtr durable = NvwalRingDurable(ring);
	XLogRecPtr end = durable;
	XLogSegNo segno = start / segments->segment_size;
	XLogRecPtr segment_end = (segno + 1) * segments->segment_size;
	NvwalSeam seam;

	if (start == end)
		return true;
	end = Min(end, segment_end);
	end = Min(end, start - start % XLOG_BLCKSZ + MAX_STEP);
	end = start + NvwalSpan(ring->capacity, start, end);

	if (!is_obsolete(ring, segments, start))
	{
		if (!write_range(ring, segments, start, end, err))
			return false;
		if (end == segment_end && segments->finished != NULL)
			segments->finished(segments, state->timeline, segno,
							   (state->flags & NVWAL_PRIMARY) != 0);
	}

	seam = next_seam(ring, start, end);
	if (!NvwalRingSetDrained(ring, &seam, err))
		return false;
	if (NvwalRingIsMemory(ring) && end == durable)
		NvwalWindowFollow(ring, began);
	return true;
}

/* Drain a ring that nobody is writing to.  One that has just been loaded needs this, not steps. */
bool
NvwalDrainAll(const NvwalRing *ring, const NvwalSegments *segments, NvwalError *err)
{
	if (!NvwalRingCollect(ring, err))
		return false;
	while (NvwalRingDrained(ring) < NvwalRingDurable(ring))
	{
		if (!NvwalDrainStep(ring, segments, err))
			return false;
	}
	return true;
}

/*
 * Drain the ring, and make it ready for WAL that starts somewhere else.
 * "primary" says that this WAL is about to be made, not received.
 *
 * 1. Drain, since the ring can hold only one range of WAL.
 * 2. Deactivate.  The two positions cannot change in one store, so they must
 *	  mean nothing while they do.
 * 3. Take a seam from the files, which have all the WAL by now.
 * 4. Activate at the new position.
 */
bool
NvwalRebase(const NvwalRing *ring, const NvwalSegments *segments, TimeLineID timeline,
			XLogRecPtr position, bool primary, NvwalError *err)
{
	NvwalSeam base;

	if (!NvwalDrainAll(ring, segments, err) || !NvwalRingDeactivate(ring, err))
		return false;
	base = NvwalSegmentsSeam(segments, timeline, position);
	return NvwalRingActivate(ring, &base, primary, err);
}
