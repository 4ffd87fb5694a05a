/*
 * recovery.c
 *	  What recovery does about the ring: the files that replay needs, and the
 *	  timeline that it ends on.
 *
 * In PostgreSQL a full pg_wal stops only the walreceiver.  Queries go on, and so
 * does replay, whose restartpoints may make room.  The same must hold here,
 * although the startup process writes to pg_wal too.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogarchive.h"
#include "core/ring/drain.h"
#include "core/ring/header.h"
#include "core/ring/marker.h"
#include "core/server/server.h"
#include "miscadmin.h"
#include "postmaster/startup.h"
#include "storage/lwlock.h"
#include "utils/timestamp.h"

/* Recovery uses files alone, although the ring has WAL that they lack. */
static bool stranded;

/*
 * Replay keeps a file open for the segment that it is in, even while all of
 * that segment is still in the ring.  Read-ahead must not wait for one, since
 * replaying what it has read may make the room; it gets false instead.
 */
bool
NvwalEnsureSegment(TimeLineID timeline, XLogSegNo segno, bool nonblocking)
{
	const NvwalRing *ring = &NvwalServerRing;
	char path[MAXPGPATH];
	NvwalError err;

	XLogFilePath(path, timeline, segno, wal_segment_size);
	if (!NvwalEnabled || access(path, F_OK) == 0)
		return true;
	if (nonblocking)
		return false;

	/* Zeros must not stand in for WAL that was drained, and that someone has deleted. */
	if (timeline == NvwalRingTimeline(ring) && NvwalRingDrained(ring) > segno * wal_segment_size)
		return true;

	for (bool first = true; !NvwalCreateSegment(timeline, segno, &err); first = false)
	{
		/* A request to stop is no failure. */
		ProcessStartupProcInterrupts();
		if (!NvwalCtl->stopping)
			NvwalFailOrWait(&err, first);
	}
	return true;
}

/*
 * The walreceiver has stopped, and recovery is about to use files alone: it may
 * read them, restore over them or copy them to a new timeline.  If there is no
 * room for the ring's WAL, recovery goes on without it for now.
 */
void
NvwalLeaveStream(void)
{
	const NvwalRing *ring = &NvwalServerRing;
	NvwalError err;

	if (!NvwalEnabled)
		return;
	LWLockAcquire(NvwalDrainLock, LW_EXCLUSIVE);
	stranded = !NvwalDrainEverything(&err);
	if (!stranded && NvwalMemory && NvwalRingTimeline(ring) != 0)
		NvwalPublishReceived();
	stranded = stranded || !NvwalRingDeactivate(ring, &err);
	LWLockRelease(NvwalDrainLock);

	if (stranded && err.kind == NVWAL_ERROR_SYNC)
		NvwalThrow(&err);
	if (stranded)
		NvwalStrand(&err);
}

/* Say why recovery cannot read the ring's WAL yet. */
void
NvwalStrand(NvwalError *err)
{
	stranded = NvwalCtl->was_stranded = true;
	NvwalDetail(err,
				"The ring keeps the WAL up to %X/%X.  Streaming and promotion wait until it is "
				"drained.",
				LSN_FORMAT_ARGS(NvwalRingDurable(&NvwalServerRing)));
	NvwalReport(WARNING, err);
}

/* Has recovery, now at the end of the files, seen all that the ring ever held? */
bool
NvwalMayPromote(void)
{
	return !stranded;
}

/*
 * Going on after the ring was given up, with or without a new one
 *
 * A replica may have WAL beyond our pg_wal.  Other WAL at those positions on the
 * same timeline would corrupt it in silence, so we go on on a new timeline.
 * core/ring/marker.h has the file that says so.
 */

/* Report it at this level, if the server must not be promoted or end its recovery. */
bool
NvwalCheckMayLead(int elevel)
{
	if (NvwalMayLead(XLOGDIR))
		return true;
	ereport(elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot promote a standby that may lack acknowledged commits"),
			errdetail(NVWAL_MUST_NOT_LEAD_DETAIL), errhint(NVWAL_MUST_NOT_LEAD_HINT));
	return false;
}

/*
 * pg_rewind and Patroni recover a crashed primary in single-user mode, after a
 * standby has taken over.  We would choose the number of that one's timeline,
 * and both would then see nothing to rewind.
 */
void
NvwalCheckSingleUser(DBState state)
{
	if (!IsPostmasterEnvironment && state != DB_SHUTDOWNED && NvwalHasForgotten(XLOGDIR))
		ereport(FATAL, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot recover in single-user mode after the ring was given up"),
				errdetail("That would begin a new timeline, which another server may have taken."),
				errhint("To follow another server, run \"nvwalctl rejoin\".  To lead, start this "
						"one normally."));
}

/*
 * The WAL ends at "end", after a crash or a clean stop.  Is a new timeline needed?  The reason, for
 * its history file, tells it from another server's timeline of the same number.
 */
bool
NvwalMustFork(TimeLineID timeline, XLogRecPtr end, char **reason)
{
	char last[MAXFNAMELEN];

	if (!NvwalHasForgotten(XLOGDIR))
		return false;
	ereport(LOG, errmsg("the ring was given up, so recovery ends on a new timeline"));
	*reason = psprintf("the ring was given up, %s", timestamptz_to_str(GetCurrentTimestamp()));

	/*
	 * The new timeline gets a copy of the unfinished segment, so the archive needs
	 * none.  PostgreSQL would archive it as ".partial", and first wait for a WAL
	 * summarizer, which does not run in crash recovery.
	 */
	XLogFileName(last, timeline, end / wal_segment_size, wal_segment_size);
	if (XLogSegmentOffset(end, wal_segment_size) != 0 && !XLogArchiveIsReadyOrDone(last))
		XLogArchiveForceDone(last);
	return true;
}

/* pg_control names a new timeline, or we have again all the WAL that we ever had. */
void
NvwalNothingForgotten(void)
{
	NvwalError err;

	if (NvwalHasForgotten(XLOGDIR) && !NvwalClearForgotten(XLOGDIR, &err))
		NvwalThrow(&err);
}
