/*
 * drain_on_demand.c
 *	  Draining and rebasing the ring of a running server.
 *
 * Whoever needs WAL to be in files drains it there, or waits for the process
 * that is doing so.  Nothing here depends on the background drainer.  No caller
 * may hold ControlFileLock.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "core/ring/drain.h"
#include "core/ring/header.h"
#include "core/ring/records.h"
#include "core/server/server.h"
#include "miscadmin.h"
#include "replication/walreceiver.h"
#include "replication/walsender.h"
#include "storage/lwlock.h"
#include "storage/pmsignal.h"
#include "storage/proc.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

/* Has the drain yet to reach "upto"? */
bool
NvwalNeedsDrain(XLogRecPtr upto)
{
	return NvwalEnabled && NvwalRingDrained(&NvwalServerRing) < upto;
}

/* The caller holds NvwalDrainLock. */
static bool
drain_step(NvwalError *err)
{
	NvwalSegments segments = NvwalRunningSegments();

	NvwalRequireIntactRing();
	return NvwalNoteDrain(NvwalDrainStep(&NvwalServerRing, &segments, err), err);
}

/* Those who wait for a memory ring's WAL to be flushed wait for the drain. */
static void
announce_drain(void)
{
	ProcNumber receiver = *(volatile ProcNumber *) &WalRcv->procno;

	if (receiver != INVALID_PROC_NUMBER)
		SetLatch(&GetPGProcByNumber(receiver)->procLatch);
	else
		WalSndWakeup(true, true);
}

/* Drain up to "upto", which is durable.  Returns false at the first failure. */
static bool
drain_to(XLogRecPtr upto, NvwalError *err)
{
	const NvwalRing *ring = &NvwalServerRing;
	bool ok = true;

	if (NvwalMemory)
		NvwalRaise(&NvwalCtl->draining, upto);

	/* Meanwhile the ring may be rebased, which drains it, to a lower position. */
	while (ok && NvwalRingDrained(ring) < Min(upto, NvwalRingDurable(ring)))
	{
		if (!LWLockAcquireOrWait(NvwalDrainLock, LW_EXCLUSIVE))
			continue;
		ok = NvwalRingDrained(ring) >= upto || drain_step(err);
		LWLockRelease(NvwalDrainLock);
		if (ok && NvwalMemory)
			announce_drain();
	}
	return ok;
}

/* For those who can go on without the drain, and leave it to the drainer to report a failure. */
void
NvwalTryToDrain(void)
{
	NvwalError err;

	if (!drain_to(NvwalRingDurable(&NvwalServerRing), &err) && err.kind == NVWAL_ERROR_SYNC)
		NvwalThrow(&err);
}

/*
 * Make sure that pg_wal has whatever durable WAL the ring holds below "upto".
 * NvwalFailOrWait() has what happens if that cannot be done.
 */
void
NvwalDrainWAL(XLogRecPtr upto)
{
	XLogRecPtr durable;
	NvwalError err;

	if (!NvwalNeedsDrain(upto))
		return;
	durable = NvwalRingDurable(&NvwalServerRing);
	for (bool first = true; !drain_to(Min(upto, durable), &err); first = false)
		NvwalFailOrWait(&err, first);
}

/* Drain a ring that nobody is writing to.  The caller holds NvwalDrainLock. */
bool
NvwalDrainEverything(NvwalError *err)
{
	const NvwalRing *ring = &NvwalServerRing;
	bool ok = NvwalRingCollect(ring, err);

	while (ok && NvwalRingDrained(ring) < NvwalRingDurable(ring))
		ok = drain_step(err);
	return ok;
}

/*
 * An SQL function is about to list or read "path".  This is how pg_rewind copies
 * a running server's pg_wal, and it counts on finding all flushed WAL there.
 */
void
NvwalDrainForFile(const char *path)
{
	const char *separator = last_dir_separator(path);
	const char *name = separator != NULL ? separator + 1 : path;

	if (strcmp(name, XLOGDIR) == 0)
		NvwalDrainWAL(PG_UINT64_MAX);
	else if (IsXLogFileName(name))
	{
		TimeLineID timeline;
		XLogSegNo segno;

		XLogFromFileName(name, &timeline, &segno, wal_segment_size);
		NvwalDrainWAL((segno + 1) * wal_segment_size);
	}
}

/* As NvwalDrainWAL(), for a writer that has found the ring full. */
void
NvwalMakeRoom(XLogRecPtr upto)
{
	if (NvwalRingDrained(&NvwalServerRing) >= upto)
		return;
	pg_atomic_fetch_add_u64(&NvwalCtl->ring_full_waits, 1);
	NvwalDrainWAL(upto);
}

/*
 * Called before a checkpoint or restartpoint reaches pg_control, so that the
 * files always hold the record that it names.  A shutdown has these steps:
 *
 * 1. Drain everything: a standby may have WAL beyond that record.
 * 2. Release the ring, which removes the marker.
 * 3. Only then does the caller have pg_control say "shut down".  So a directory
 *	  that has stopped cleanly needs no ring.
 *
 * Returns false if pg_control must not say that, because a standby has no room
 * for the WAL beyond its replay.
 */
bool
NvwalBeforeCheckpoint(XLogRecPtr record_end, int flags)
{
	NvwalSegments segments = NvwalRunningSegments();
	NvwalError err;
	bool drained;

	NvwalDrainWAL(record_end);
	if (!NvwalEnabled || !(flags & CHECKPOINT_IS_SHUTDOWN))
		return true;

	LWLockAcquire(NvwalDrainLock, LW_EXCLUSIVE);
	drained = NvwalDrainEverything(&err);
	if (drained ? !NvwalReleaseRing(&NvwalServerRing, &segments, &err) : !NvwalIsOutOfRoom(&err))
		NvwalThrow(&err);
	LWLockRelease(NvwalDrainLock);

	if (!drained)
	{
		NvwalDetail(&err, "The ring keeps the WAL, and the data directory still needs it.");
		NvwalReport(WARNING, &err);
	}
	return drained;
}

/*
 * Make the ring ready for WAL at "position".  Nobody may be writing to it.
 *
 * 1. Create the marker.  It must be durable before the ring can hold WAL that
 *	  pg_wal lacks, or a start after a crash would not ask for the ring.
 * 2. Drain here, and not in step 3, for the server's checks and its note of a failure.
 * 3. Rebase.
 */
void
NvwalRebaseWAL(TimeLineID timeline, XLogRecPtr position, bool primary, bool over_rdma)
{
	const NvwalRing *ring = &NvwalServerRing;
	NvwalSegments segments = NvwalRunningSegments();
	NvwalError err;

	LWLockAcquire(NvwalDrainLock, LW_EXCLUSIVE);
	if (!NvwalMarkDirectory(ring, &segments, NvwalCtl->backup_label, &err) ||
		!NvwalDrainEverything(&err) ||
		!NvwalRebase(ring, &segments, timeline, position, primary, &err))
		NvwalThrow(&err);
	NvwalCtl->own_since = over_rdma ? PG_UINT64_MAX : position;
	NvwalCtl->draining = position;
	LWLockRelease(NvwalDrainLock);
}

/* Recovery has ended at "position", and new WAL is about to follow. */
void
NvwalBeginInserting(TimeLineID timeline, XLogRecPtr position)
{
	if (NvwalEnabled)
		NvwalRebaseWAL(timeline, position, true, false);
	NvwalExplainSlowCommits();
}

/*
 * When the drain fails
 *
 * Nothing is lost by a failure, since the ring keeps the WAL.  Whoever can raise
 * an error does.  Whoever cannot, because that would stop the server, waits if
 * pg_wal is merely full.  docs/design.md lists the callers.
 */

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
