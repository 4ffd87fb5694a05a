/*
 * pg_wal.c
 *	  The server's pg_wal as a place to drain into, with the duties that
 *	  PostgreSQL performs at the end of each segment.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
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
#include "storage/lwlock.h"
#include "utils/wait_event.h"

/* The segment that this process has open */
static int open_fd = -1;
static struct statx open_identity;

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
 * Make a segment's file under a name that a start clears away.  It begins with
 * "head", or with zeros if that is NULL.
 */
static bool
make_temporary(char *path, const char *head, size_t length, NvwalError *err)
{
	instr_time start = pgstat_prepare_io_time(track_wal_io_timing);
	bool ok;

	snprintf(path, MAXPGPATH, XLOGDIR "/xlogtemp.%d", MyProcPid);
	pgstat_report_wait_start(WAIT_EVENT_WAL_INIT_WRITE);
	ok = NvwalCreateFile(path, head, length, err) &&
		(truncate(path, wal_segment_size) == 0 ||
		 NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not extend file \"%s\": %m", path));
	pgstat_report_wait_end();
	if (ok)
		pgstat_count_io_op_time(IOOBJECT_WAL, IOCONTEXT_INIT, IOOP_WRITE, start, 1, length);
	return ok;
}

/* The checkpointer renames old segments into place too, under the same lock. */
static bool
install(const char *temporary, const char *path, bool replace, NvwalError *err)
{
	bool ok;

	LWLockAcquire(ControlFileLock, LW_EXCLUSIVE);
	ok = (!replace && access(path, F_OK) == 0) || rename(temporary, path) == 0 ||
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not rename file \"%s\" to \"%s\": %m", temporary,
				  path);
	LWLockRelease(ControlFileLock);
	unlink(temporary);
	return ok;
}

/*
 * Make sure that a segment has a file, whose name need not be durable yet.
 * XLogFileInit() would raise its errors, in a critical section too.
 */
bool
NvwalCreateSegment(TimeLineID timeline, XLogSegNo segno, NvwalError *err)
{
	char temporary[MAXPGPATH];
	char path[MAXPGPATH];

	XLogFilePath(path, timeline, segno, wal_segment_size);
	return access(path, F_OK) == 0 ||
		(make_temporary(temporary, NULL, wal_init_zero ? wal_segment_size : 1, err) &&
		 install(temporary, path, false, err));
}

static void
close_file(void)
{
	if (open_fd < 0)
		return;
	close(open_fd);
	ReleaseExternalFD();
	open_fd = -1;
}

/*
 * A memory ring is drained for every commit that waits for the disk, so there the file
 * stays open, as in PostgreSQL.  Otherwise a process may never drain again, and should
 * not hold on to the file's space.
 */
static void
done_with_file(void)
{
	if (!NvwalMemory)
		close_file();
}

/*
 * Open the file that has this name now, unless we have it open.  A commit may be waiting,
 * so we neither ask for the file's times nor change them by reading: either makes the next
 * write or sync go through the file system's journal.
 */
static bool
open_file(const char *path)
{
	struct statx named;

	if (open_fd >= 0 && statx(AT_FDCWD, path, 0, STATX_INO, &named) == 0 &&
		named.stx_ino == open_identity.stx_ino &&
		named.stx_dev_major == open_identity.stx_dev_major &&
		named.stx_dev_minor == open_identity.stx_dev_minor)
		return true;

	close_file();
	open_fd = BasicOpenFile(path, O_RDWR | PG_BINARY | O_CLOEXEC);
	if (open_fd < 0)
		return false;
	ReserveExternalFD();
	(void) fcntl(open_fd, F_SETFL, O_NOATIME);
	if (statx(open_fd, "", AT_EMPTY_PATH, STATX_INO, &open_identity) != 0)
		open_identity = (struct statx){0};
	return true;
}

/* Does the file still hold what was drained into it? */
static bool
has_its_start(int fd, XLogRecPtr segment_start)
{
	const NvwalSeam *seam = &NvwalServerRing.shared->seam;
	char sample[NVWAL_MAX_SAMPLE];
	XLogRecPtr sample_end = seam->sample_start + seam->sample_length;

	if ((seam->sample_length == 0 || sample_end != seam->position) &&
		lseek(fd, 0, SEEK_END) < (off_t) (seam->position - segment_start))
		return false;
	if (seam->sample_length == 0 || seam->sample_start < segment_start)
		return true;
	return pg_pread(fd, sample, seam->sample_length,
					(off_t) (seam->sample_start - segment_start)) == seam->sample_length &&
		NvwalChecksum(sample, seam->sample_length) == seam->sample_crc;
}

/*
 * Is drained WAL at this position still in the ring?  Our writers stay within
 * the WAL buffers, or one message of the stream, of the durable position.
 */
static bool
still_in_ring(XLogRecPtr position)
{
	uint64 lead = Max((uint64) XLOGbuffers * XLOG_BLCKSZ + XLOG_BLCKSZ, NVWAL_MB);

	pg_memory_barrier();
	return NvwalCtl->own_since <= position &&
		NvwalRingDurable(&NvwalServerRing) + lead <= position + NvwalServerRing.capacity;
}

/* Someone has deleted or changed the segment that we are filling.  Write it again. */
static bool
restore_start(const char *path, XLogRecPtr start, NvwalError *err)
{
	const NvwalRing *ring = &NvwalServerRing;
	size_t length = NvwalRingDrained(ring) - start;
	size_t first = NvwalSpan(ring->capacity, start, start + length);
	char *head = still_in_ring(start) ? malloc(length) : NULL;
	char temporary[MAXPGPATH];
	bool ok = false;

	if (head != NULL)
	{
		memcpy(head, NvwalRingAddress(ring, start), first);
		memcpy(head + first, NvwalRingData(ring), length - first);
	}
	if (head != NULL && still_in_ring(start))
		ok = make_temporary(temporary, head, length, err) && install(temporary, path, true, err);
	else
	{
		NvwalFail(err, NVWAL_ERROR_DAMAGED, "file \"%s\" has been deleted or changed", path);
		NvwalDetail(err, "It held the WAL from %X/%X to %X/%X, which the ring no longer has.",
					LSN_FORMAT_ARGS(start), LSN_FORMAT_ARGS(start + length));
		NvwalHint(err, "Put it back, or copy it from another server.  The drain then goes on.");
	}
	free(head);
	if (ok)
		ereport(WARNING,
				errmsg("file \"%s\" was deleted or changed, and is restored from the ring", path));
	return ok;
}

static int
cannot_open(const char *path, NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not open file \"%s\": %m", path);
	return -1;
}

static int
open_segment(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno, NvwalError *err)
{
	XLogRecPtr start = segno * wal_segment_size;
	bool begins = NvwalRingDrained(&NvwalServerRing) == start;
	char path[MAXPGPATH];

	NvwalSegmentPath(segments, timeline, segno, path);
	if (!begins)
	{
		if (!open_file(path) && errno != ENOENT)
			return cannot_open(path, err);
		if (open_fd >= 0 && has_its_start(open_fd, start))
			return open_fd;
	}
	close_file();

	/*
	 * The name must be durable before drained passes the contents.  Whoever
	 * made it may have skipped that, under fsync = off, or still be at it.
	 */
	if (!(begins ? NvwalCreateSegment(timeline, segno, err) : restore_start(path, start, err)) ||
		!NvwalSyncParent(path, err))
		return -1;
	return open_file(path) ? open_fd : cannot_open(path, err);
}

/* Only a restartpoint may rightly have removed it. */
static bool
was_recycled(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno)
{
	return segno <= XLogGetLastRemovedSegno() && NvwalSegmentWasRemoved(segments, timeline, segno);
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
	close_file();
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
		.done = done_with_file,
		.finished = finished,
		.was_removed = was_recycled,
	};
}
