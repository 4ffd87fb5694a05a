/*
 * pg_wal.c
 *	  The server's pg_wal as a place to drain into, with the duties that
 *	  PostgreSQL performs at the end of each segment.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogarchive.h"
#include "core/ring/files.h"
#include "core/server/server.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgwriter.h"
#include "storage/fd.h"
#include "utils/wait_event.h"

/* Do for a durable segment what XLogWrite() or the walreceiver would. */
void
NvwalSetArchiveStatus(TimeLineID timeline, XLogSegNo segno, bool primary)
{
	char name[MAXFNAMELEN];

	XLogFileName(name, timeline, segno, wal_segment_size);
	if (!primary && XLogArchiveMode != ARCHIVE_MODE_ALWAYS)
		XLogArchiveForceDone(name);
	else if (!primary || XLogArchivingActive())
		XLogArchiveNotify(name);
}

/* The crash may have come between setting the status and moving drained. */
static void
finished_at_startup(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno,
					bool primary)
{
	char name[MAXFNAMELEN];

	XLogFileName(name, timeline, segno, wal_segment_size);
	if (!XLogArchiveIsReadyOrDone(name))
		NvwalSetArchiveStatus(timeline, segno, primary);
}

/* For the claim, when no other process runs and shared memory is not ready. */
NvwalSegments
NvwalStartupSegments(void)
{
	NvwalSegments segments = NvwalPlainSegments(XLOGDIR, wal_segment_size);

	segments.was_removed = NvwalSegmentWasRemoved;
	segments.finished = finished_at_startup;
	return segments;
}

/*
 * Only XLogFileInit() can create a segment without racing the checkpointer,
 * which renames old ones into place.  It reports its own errors.  Its
 * descriptor may be in O_DIRECT or O_SYNC mode, and so is of no use to us.
 */
static int
open_segment(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno, NvwalError *err)
{
	char path[MAXPGPATH];
	int fd;

	NvwalSegmentPath(segments, timeline, segno, path);
	if (access(path, F_OK) != 0)
		close(XLogFileInit(segno, timeline));

	/*
	 * The name must be durable before drained passes the contents.  Whoever
	 * made it may have skipped that, under fsync = off, or still be at it.
	 */
	if (NvwalRingDrained(&NvwalServerRing) % wal_segment_size == 0 && !NvwalSyncParent(path, err))
		return -1;

	fd = BasicOpenFile(path, O_WRONLY | PG_BINARY | O_CLOEXEC);
	if (fd < 0)
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not open file \"%s\": %m", path);
	return fd;
}

static bool
write_segment(int fd, const char *path, const void *data, size_t length, off_t offset,
			  NvwalError *err)
{
	instr_time start = pgstat_prepare_io_time(track_wal_io_timing);
	bool ok;

	pgstat_report_wait_start(WAIT_EVENT_NVWAL_DRAIN_WRITE);
	ok = NvwalWriteFile(fd, path, data, length, offset, err);
	pgstat_report_wait_end();
	if (ok)
		pgstat_count_io_op_time(IOOBJECT_WAL, IOCONTEXT_NORMAL, IOOP_WRITE, start, 1, length);
	return ok;
}

static bool
sync_segment(int fd, const char *path, NvwalError *err)
{
	instr_time start = pgstat_prepare_io_time(track_wal_io_timing);
	bool ok;

	pgstat_report_wait_start(WAIT_EVENT_NVWAL_DRAIN_SYNC);
	ok = NvwalSyncFile(fd, path, err);
	pgstat_report_wait_end();
	if (ok)
		pgstat_count_io_op_time(IOOBJECT_WAL, IOCONTEXT_NORMAL, IOOP_FSYNC, start, 1, 0);
	return ok;
}

static void
finished(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno, bool primary)
{
	NvwalSetArchiveStatus(timeline, segno, primary);

	/* On a standby, replay asks for the restartpoints. */
	if (!primary)
		return;
	XLogSetLastSegSwitch((segno + 1) * wal_segment_size);
	(void) GetRedoRecPtr();
	if (IsUnderPostmaster && XLogCheckpointNeeded(segno))
		RequestCheckpoint(CHECKPOINT_CAUSE_XLOG);
}

NvwalSegments
NvwalRunningSegments(void)
{
	return (NvwalSegments){
		.directory = XLOGDIR,
		.segment_size = wal_segment_size,
		.open = open_segment,
		.write = write_segment,
		.sync = sync_segment,
		.finished = finished,
		.was_removed = NvwalSegmentWasRemoved,
	};
}
