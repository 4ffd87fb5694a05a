/*
 * received.c
 *	  How far a standby has received, for processes other than the walreceiver.
 *
 * The walreceiver's own position can be too low.  It falls back after a restart;
 * and with RDMA's direct write, the ring may hold acknowledged WAL that the
 * walreceiver has not seen yet.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "core/ring/records.h"
#include "core/server/server.h"
#include "miscadmin.h"
#include "replication/walreceiver.h"
#include "replication/walsender.h"
#include "storage/latch.h"
#include "utils/wait_event.h"

/* The wait is rare and short, so the walreceiver is spared waking anybody. */
#define POLL_MS 10L

/*
 * The value of pg_last_wal_receive_lsn(), by which failover managers choose the
 * standby to promote.  It must cover all that this standby has acknowledged.
 */
XLogRecPtr
NvwalLastReceived(void)
{
	const NvwalSeam *high_water = &NvwalCtl->high_water;
	TimeLineID timeline;
	XLogRecPtr received = GetWalRcvFlushRecPtr(NULL, &timeline);

	if (NvwalEnabled && !XLogRecPtrIsInvalid(received) && RecoveryInProgress())
	{
		/* A ring that is rebased meanwhile has been published first. */
		XLogRecPtr in_ring = NvwalRingReceived(&NvwalServerRing, timeline);

		received = GetWalRcvFlushRecPtr(NULL, &timeline);
		received = Max(received, in_ring);
	}
	if (XLogRecPtrIsInvalid(received) ? RecoveryInProgress() : timeline == high_water->timeline)
		return Max(received, high_water->position);
	return received;
}

/* Tell the rest of the server of WAL that the walreceiver's loop never counted as flushed. */
void
NvwalPublishReceived(void)
{
	XLogRecPtr durable = NvwalRingDurable(&NvwalServerRing);
	TimeLineID timeline = NvwalRingTimeline(&NvwalServerRing);

	SpinLockAcquire(&WalRcv->mutex);
	if (WalRcv->flushedUpto < durable)
	{
		WalRcv->latestChunkStart = WalRcv->flushedUpto;
		WalRcv->flushedUpto = durable;
		WalRcv->receivedTLI = timeline;
	}
	SpinLockRelease(&WalRcv->mutex);

	WakeupRecovery();
	if (AllowCascadeReplication())
		WalSndWakeup(true, false);
}

static bool
walreceiver_is_behind_ring(XLogRecPtr position)
{
	TimeLineID timeline;

	return GetWalRcvFlushRecPtr(NULL, &timeline) < position && WalRcvRunning() &&
		NvwalRingReceived(&NvwalServerRing, timeline) >= position;
}

/*
 * If the ring has the WAL up to "position", wait until the walreceiver says so,
 * as it does even when it stops.
 *
 * PostgreSQL refuses to copy a slot that is ahead of the walreceiver, because with
 * synchronized_standby_slots that cannot happen.  With direct write it can: the
 * primary lets its slots pass WAL as soon as our adapter has it.  Counting that
 * WAL as received would not do.  Only what the walreceiver has seen can be
 * drained, and a slot must never be saved ahead of pg_wal.
 */
void
NvwalAwaitReceived(XLogRecPtr position)
{
	while (NvwalEnabled && walreceiver_is_behind_ring(position))
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, POLL_MS,
						 WAIT_EVENT_NVWAL_RING_FLUSH);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}
