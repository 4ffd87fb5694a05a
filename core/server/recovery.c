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

/* The segment that create_segment() is to make */
static TimeLineID missing_timeline;
static XLogSegNo missing_segno;

static bool
attempt(void (*step)(void))
{
	MemoryContext context = CurrentMemoryContext;
	volatile bool succeeded = true;

	PG_TRY();
	{
		step();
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
insist(void (*step)(void))
{
	while (!attempt(step))
	{
		(void) WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, RETRY_INTERVAL_MS,
						 WAIT_EVENT_RECOVERY_RETRIEVE_RETRY_INTERVAL);
		ProcessStartupProcInterrupts();
	}
}

static void
create_segment(void)
{
	close(XLogFileInit(missing_segno, missing_timeline));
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
	if (nonblocking)
		return false;

	missing_timeline = timeline;
	missing_segno = segno;
	insist(create_segment);
	return true;
}

static void
empty_ring(void)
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
		insist(empty_ring);
}
