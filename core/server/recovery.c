/*
 * recovery.c
 *	  The files that replay needs of a standby's ring.
 *
 * In PostgreSQL a full pg_wal stops only the walreceiver: queries go on, and a
 * restartpoint may make room.  Here the startup process writes to pg_wal too,
 * and an error in it would stop the server.  So it logs the error, and waits.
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
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "utils/wait_event.h"

#define RETRY_INTERVAL_MS 1000

typedef void (*Step)(TimeLineID timeline, XLogSegNo segno);

static bool
attempt(Step step, TimeLineID timeline, XLogSegNo segno)
{
	MemoryContext context = CurrentMemoryContext;
	volatile bool succeeded = true;

	PG_TRY();
	{
		step(timeline, segno);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		EmitErrorReport();
		FlushErrorState();
		LWLockReleaseAll();
		pgstat_report_wait_end();
		succeeded = false;
	}
	PG_END_TRY();
	return succeeded;
}

/* The caller holds no lock. */
static void
insist(Step step, TimeLineID timeline, XLogSegNo segno)
{
	while (!attempt(step, timeline, segno))
	{
		(void) WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, RETRY_INTERVAL_MS,
						 WAIT_EVENT_RECOVERY_RETRIEVE_RETRY_INTERVAL);
		ProcessStartupProcInterrupts();
	}
}

static void
create_segment(TimeLineID timeline, XLogSegNo segno)
{
	close(XLogFileInit(segno, timeline));
}

/*
 * Replay keeps a file open for the segment that it is in, even while all of
 * that segment is still in the ring.  Read-ahead must not wait for one, since
 * replaying what it has read may make the room; it gets false instead.
 */
bool
NvwalEnsureSegment(TimeLineID timeline, XLogSegNo segno, bool nonblocking)
{
	char path[MAXPGPATH];

	XLogFilePath(path, timeline, segno, wal_segment_size);
	if (!NvwalEnabled || access(path, F_OK) == 0)
		return true;
	if (!nonblocking)
		insist(create_segment, timeline, segno);
	return !nonblocking;
}

static void
empty_ring(TimeLineID timeline, XLogSegNo segno)
{
	const NvwalRing *ring = &NvwalServerRing;
	NvwalSegments segments = NvwalRunningSegments();
	NvwalError err;

	LWLockAcquire(NvwalDrainLock, LW_EXCLUSIVE);
	if (!NvwalDrainAll(ring, &segments, &err) || !NvwalRingDeactivate(ring, &err))
		NvwalThrow(&err);
	LWLockRelease(NvwalDrainLock);
}

/*
 * The walreceiver has stopped, and recovery is about to use files alone: it may
 * read them, restore over them or copy them to a new timeline.
 */
void
NvwalLeaveStream(void)
{
	if (NvwalEnabled)
		insist(empty_ring, 0, 0);
}
