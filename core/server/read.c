/*
 * read.c
 *	  Serving PostgreSQL's readers of WAL, which expect it all in files.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "core/server/server.h"
#include "pgstat.h"

/*
 * WALRead()'s call-out; see NvwalRingRead() for the result and *length.
 */
bool
NvwalReadWAL(XLogReaderState *reader, TimeLineID timeline, XLogRecPtr start, char *buffer,
			 Size *length)
{
	const NvwalRing *ring = &NvwalServerRing;
	instr_time io_start = pgstat_prepare_io_time(track_wal_io_timing);

	/*
	 * Near a switch point, a reader of the old timeline opens the new one's
	 * file, whose first bytes a standby may have only in its ring.
	 */
	if (timeline != NvwalRingTimeline(ring))
		NvwalDrainWAL(start + *length);

	if (!NvwalRingRead(ring, timeline, start, buffer, length))
		return false;
	pgstat_count_io_op_time(IOOBJECT_WAL, IOCONTEXT_NORMAL, IOOP_READ, io_start, 1, *length);

	/*
	 * xlogreader.c is about to record this segment as the one being read, and
	 * would then take a file that is still open for this segment's.
	 */
	if (reader->seg.ws_file >= 0 &&
		!XLByteInPrevSeg(start + *length, reader->seg.ws_segno, wal_segment_size))
		reader->routine.segment_close(reader);
	return true;
}

/*
 * Stand in for replay's pread() of a page, of which "length" bytes have been
 * received.  "fd" is the page's segment file.
 */
int
NvwalReadStreamedPage(int fd, TimeLineID timeline, XLogRecPtr page, char *buffer, Size length)
{
	Size done = 0;

	while (done < length)
	{
		Size part = length - done;

		if (!NvwalRingRead(&NvwalServerRing, timeline, page + done, buffer + done, &part))
		{
			ssize_t got = pg_pread(fd, buffer + done, part,
								   (off_t) XLogSegmentOffset(page + done, wal_segment_size));

			if (got <= 0)
				return (int) (got < 0 ? got : done);
			part = got;
		}
		done += part;
	}
	memset(buffer + length, 0, XLOG_BLCKSZ - length);
	return XLOG_BLCKSZ;
}
