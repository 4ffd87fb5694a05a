/*
 * failure.c
 *	  What a caller does when the drain fails.
 *
 * Nothing is lost by a failure, since the ring keeps the WAL.  Whoever can raise
 * an error does.  Whoever cannot, because that would stop the server, waits if
 * pg_wal is merely full.  docs/design.md lists the callers.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "core/ring/trouble.h"
#include "core/server/server.h"
#include "miscadmin.h"
#include "storage/pmsignal.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

/* An attempt may fill what room there is, and give it back. */
#define RETRY_USEC 500000L

/* Record how a drain went, and return "ok".  The caller holds NvwalDrainLock. */
bool
NvwalNoteDrain(bool ok, const NvwalError *err)
{
	if (ok)
	{
		pg_atomic_write_u64(&NvwalCtl->last_drain_time, GetCurrentTimestamp());
		NvwalNoteSuccess(&NvwalServerRing);
	}
	else
		NvwalNoteFailure(&NvwalServerRing, err, GetCurrentTimestamp());
	return ok;
}

/*
 * Raise an error if pg_wal could not take a record now.  This is for work that
 * would otherwise find out where it can only wait, or would use up the ring.
 */
void
NvwalRequireRoom(void)
{
	XLogSegNo segno;
	NvwalError err;

	if (!NvwalEnabled)
		return;
	if (NvwalReadTrouble(&NvwalServerRing).failing)
		NvwalDrainWAL(PG_UINT64_MAX);

	/* A segment that the drain has begun is for the drain to miss. */
	XLByteToSeg(GetXLogInsertRecPtr(), segno, wal_segment_size);
	if (NvwalRingDrained(&NvwalServerRing) <= segno * wal_segment_size &&
		!NvwalCreateSegment(GetWALInsertionTimeLine(), segno, &err))
		NvwalThrow(&err);
}

/* The postmaster is about to wait for every process to end. */
void
NvwalStopWaitingForRoom(void)
{
	NvwalCtl->stopping = true;
}

static bool
should_wait(const NvwalError *err)
{
	return NvwalIsOutOfRoom(err) && (CritSectionCount > 0 || AmStartupProcess()) &&
		IsUnderPostmaster && !NvwalCtl->stopping && PostmasterIsAlive();
}

/* Raise the error, or return after a while for the caller to try again. */
void
NvwalFailOrWait(NvwalError *err, bool first)
{
	if (!should_wait(err))
		NvwalThrow(err);
	if (first)
	{
		NvwalDetail(err, "This process waits until there is room.  The ring keeps the WAL.");
		NvwalHint(err, "Make room on the file system of pg_wal.");
		NvwalReport(WARNING, err);
	}
	pgstat_report_wait_start(WAIT_EVENT_NVWAL_DRAIN_RETRY);
	pg_usleep(RETRY_USEC);
	pgstat_report_wait_end();
}
