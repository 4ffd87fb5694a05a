/*
 * drain.c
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
#include "core/server/server.h"
#include "storage/lwlock.h"

/* Has the drain yet to reach "upto"? */
bool
NvwalNeedsDrain(XLogRecPtr upto)
{
	return NvwalEnabled && NvwalRingDrained(&NvwalServerRing) < upto;
}

/* Make sure that pg_wal has whatever durable WAL the ring holds below "upto". */
void
NvwalDrainWAL(XLogRecPtr upto)
{
	const NvwalRing *ring = &NvwalServerRing;
	NvwalSegments segments = NvwalRunningSegments();
	NvwalError err;
	XLogRecPtr durable;

	if (!NvwalNeedsDrain(upto))
		return;
	durable = NvwalRingDurable(ring);
	upto = Min(upto, durable);

	/* Meanwhile the ring may be rebased, which drains it, to a lower position. */
	while (NvwalRingDrained(ring) < Min(upto, NvwalRingDurable(ring)))
	{
		if (!LWLockAcquireOrWait(NvwalDrainLock, LW_EXCLUSIVE))
			continue;
		if (NvwalRingDrained(ring) < upto && !NvwalDrainStep(ring, &segments, &err))
			NvwalThrow(&err);
		LWLockRelease(NvwalDrainLock);
	}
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
 * files always hold the record that it names.  At shutdown the marker goes too:
 * when pg_control says "shut down", the directory is already a stock one.
 */
void
NvwalBeforeCheckpoint(XLogRecPtr record_end, int flags)
{
	NvwalSegments segments = NvwalRunningSegments();
	NvwalError err;

	NvwalDrainWAL(record_end);
	if (!NvwalEnabled || !(flags & CHECKPOINT_IS_SHUTDOWN))
		return;

	LWLockAcquire(NvwalDrainLock, LW_EXCLUSIVE);
	if (!NvwalReleaseRing(&NvwalServerRing, &segments, &err))
		NvwalThrow(&err);
	LWLockRelease(NvwalDrainLock);
}

/* Nobody may be writing to the ring. */
void
NvwalRebaseWAL(TimeLineID timeline, XLogRecPtr position, bool primary)
{
	const NvwalRing *ring = &NvwalServerRing;
	NvwalSegments segments = NvwalRunningSegments();
	NvwalError err;

	LWLockAcquire(NvwalDrainLock, LW_EXCLUSIVE);
	if (!NvwalMarkDirectory(ring, &segments, NvwalCtl->backup_label, &err) ||
		!NvwalRebase(ring, &segments, timeline, position, primary, &err))
		NvwalThrow(&err);
	LWLockRelease(NvwalDrainLock);
}

/* Recovery has ended at "position", and new WAL is about to follow. */
void
NvwalBeginInserting(TimeLineID timeline, XLogRecPtr position)
{
	if (NvwalEnabled)
		NvwalRebaseWAL(timeline, position, true);
}
