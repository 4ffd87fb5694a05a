/*
 * continuity.c
 *	  Whether a ring's WAL follows on from that in the files.
 *
 * Copies carry the token too, so it cannot show that a directory and its ring
 * are of the same moment.  Draining a newer ring would leave a gap, and draining
 * an older one would pad over WAL.
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "core/ring/continuity.h"
#include "core/ring/files.h"

/* Do the files lack the WAL that was last drained into them? */
bool
NvwalFilesAreBehind(const NvwalRing *ring, const NvwalSegments *segments,
					const ControlFileData *control)
{
	const NvwalState *state = &ring->shared->state;
	const NvwalSeam *seam = &ring->shared->seam;
	NvwalSegments files = *segments;

	/*
	 * An empty ring still knows how far a primary got, and so exposes a snapshot
	 * of it.  A standby's files may rightly have changed since it left the stream,
	 * and its minimum recovery point keeps a snapshot from doing harm.
	 *
	 * A stream starts at a segment's first byte, where there is nothing to sample.
	 */
	if (state->timeline == 0)
		seam = &state->primary_end;
	else if (seam->sample_length == 0 && state->high_water.timeline == state->timeline)
		seam = &state->high_water;

	/* A folder learns its segment size from the ring.  A checkpoint may have removed the file. */
	files.segment_size = (int) state->segment_size;
	if (control != NULL &&
		seam->sample_start / files.segment_size < control->checkPointCopy.redo / files.segment_size)
		return false;
	return !NvwalSegmentsHold(&files, seam);
}

static bool
read_wal(const NvwalSegments *segments, TimeLineID timeline, XLogRecPtr position, void *buffer,
		 size_t length)
{
	char path[MAXPGPATH];
	NvwalError ignored;

	NvwalSegmentPath(segments, timeline, position / segments->segment_size, path);
	return NvwalReadFile(path, buffer, length,
						 (off_t) XLogSegmentOffset(position, segments->segment_size),
						 &ignored) == length;
}

/* A recycled file's pages have other addresses, or are of an abandoned timeline. */
static bool
page_was_written(const NvwalSegments *segments, TimeLineID timeline, XLogRecPtr address)
{
	XLogPageHeaderData page;

	return read_wal(segments, timeline, address, &page, sizeof(page)) &&
		page.xlp_magic == XLOG_PAGE_MAGIC && page.xlp_tli == timeline &&
		page.xlp_pageaddr == address;
}

/* Does WAL go on in the files where a primary's ring ends?  A page or a record starts there. */
static bool
wal_goes_on(const NvwalRing *ring, const NvwalSegments *segments, XLogRecPtr redo)
{
	TimeLineID timeline = ring->shared->state.timeline;
	XLogRecPtr end = NvwalRingDurable(ring);
	XLogRecPtr page = end - end % XLOG_BLCKSZ;
	XLogRecPtr next_page = TYPEALIGN64(XLOG_BLCKSZ, end);
	size_t through_link = offsetof(XLogRecord, xl_prev) + sizeof(XLogRecPtr);
	XLogRecord record;

	if (next_page - end < through_link)
		return page_was_written(segments, timeline, next_page);

	/* A timeline's first page keeps its parent's header, but then begins below drained. */
	if (page >= NvwalRingDrained(ring) && !page_was_written(segments, timeline, page))
		return false;

	/*
	 * A crash may have come between a drain's write and its padding.  The recycled
	 * records that are then left point back to before the last checkpoint began.
	 */
	return read_wal(segments, timeline, end, &record, through_link) &&
		record.xl_tot_len >= SizeOfXLogRecord && record.xl_prev >= redo && record.xl_prev < end;
}

/* Has the directory gone further than the ring knows of? */
bool
NvwalFilesAreAhead(const NvwalRing *ring, const NvwalSegments *segments,
				   const ControlFileData *control)
{
	const NvwalState *state = &ring->shared->state;
	XLogRecPtr drained = NvwalRingDrained(ring);
	XLogRecPtr durable = NvwalRingDurable(ring);

	/* A server changes timelines only after it has drained the ring. */
	if (control->checkPointCopy.ThisTimeLineID > state->timeline && drained < durable)
		return true;

	/* A standby rightly has files beyond its ring, and pads nothing. */
	if (!(state->flags & NVWAL_PRIMARY))
		return false;

	/* We drain before each checkpoint reaches pg_control. */
	if (control->checkPoint >= drained)
		return true;

	/* The server of a ring that we only peek at may have written that WAL just now. */
	return wal_goes_on(ring, segments, control->checkPointCopy.redo) &&
		__atomic_load_n(&NvwalRingHeader(ring)->durable, __ATOMIC_ACQUIRE) == durable;
}
