/*
 * store.c
 *	  The walreceiver's storage in the ring.
 *
 * WAL is made durable as it is stored, so the write position that the standby
 * reports is never ahead of what would survive a crash.  The walreceiver waits
 * for a file only when the ring is full.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "core/ring/records.h"
#include "core/server/server.h"
#include "pgstat.h"
#include "replication/walreceiver.h"
#include "replication/walsender.h"
#include "utils/wait_event.h"
#include "walrecv/store.h"

/* If the ring is full, wait until it is not. */
void
NvwalReceiverMakeRoom(void)
{
	const NvwalRing *ring = &NvwalServerRing;
	XLogRecPtr durable = NvwalRingDurable(ring);

	if (durable == NvwalRingLimit(ring))
		NvwalMakeRoom(durable - ring->capacity + XLOG_BLCKSZ);
}

/* Store WAL from the stream durably, and return where it ends. */
XLogRecPtr
NvwalReceiverStore(const char *data, Size length, XLogRecPtr start)
{
	const NvwalRing *ring = &NvwalServerRing;
	XLogRecPtr position = NvwalRingDurable(ring);
	XLogRecPtr end = start + length;

	if (start != position)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("received WAL that starts at %X/%X, but expected %X/%X",
					   LSN_FORMAT_ARGS(start), LSN_FORMAT_ARGS(position)));

	while (position < end)
	{
		instr_time io_start;
		NvwalError err;
		ssize_t stored;

		NvwalReceiverMakeRoom();
		io_start = pgstat_prepare_io_time(track_wal_io_timing);
		pgstat_report_wait_start(WAIT_EVENT_NVWAL_RING_FLUSH);
		stored = NvwalRingAppend(ring, data + (position - start), end - position, &err);
		pgstat_report_wait_end();
		if (stored < 0)
			NvwalReport(PANIC, &err);
		pgstat_count_io_op_time(IOOBJECT_WAL, IOCONTEXT_NORMAL, IOOP_WRITE, io_start, 1, stored);
		NvwalDrainerNudge(position, position + stored);
		position += stored;
	}
	if (unlikely(NvwalRingIsMissing()))
		NvwalDrainWAL(end);
	return end;
}

/* Tell the rest of the server of WAL that the walreceiver's loop never saw. */
void
NvwalReceiverPublish(void)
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

/* The stream has reached the end of its timeline, and so of its last segment. */
void
NvwalReceiverEndTimeline(void)
{
	XLogRecPtr end = NvwalRingDurable(&NvwalServerRing);

	NvwalDrainWAL(end);
	if (XLogSegmentOffset(end, wal_segment_size) != 0)
		NvwalSetArchiveStatus(NvwalRingTimeline(&NvwalServerRing), end / wal_segment_size, false);
}

/*
 * The value of pg_last_wal_receive_lsn(), by which failover managers choose the
 * standby to promote.  After a restart PostgreSQL's own answer falls back to
 * the start of a segment; the high-water mark does not.  With direct write, the
 * ring may hold acknowledged WAL that a stalled walreceiver has not seen.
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
