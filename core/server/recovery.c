/*
 * recovery.c
 *	  The files that replay needs of a standby's ring.
 *
 * In PostgreSQL a full pg_wal stops only the walreceiver.  Queries go on, and so
 * does replay, whose restartpoints may make room.  The same must hold here,
 * although the startup process writes to pg_wal too.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "core/ring/drain.h"
#include "core/ring/header.h"
#include "core/server/server.h"
#include "miscadmin.h"
#include "postmaster/startup.h"
#include "storage/lwlock.h"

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
	stranded = !NvwalDrainEverything(&err) || !NvwalRingDeactivate(ring, &err);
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
