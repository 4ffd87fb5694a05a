/*
 * slotsync.c
 *	  Letting slot synchronization wait for a walreceiver that the adapter has outrun.
 *
 * PostgreSQL refuses to copy a slot that is ahead of the walreceiver, because with
 * synchronized_standby_slots that cannot happen.  With direct write it can: the
 * primary lets its slots pass WAL as soon as our adapter has it.
 *
 * Counting that WAL as received would not do.  Only what the walreceiver has seen
 * can be drained, and a slot must never be saved ahead of pg_wal.
 */
#include "postgres.h"

#include "core/ring/records.h"
#include "core/server/server.h"
#include "miscadmin.h"
#include "replication/walreceiver.h"
#include "storage/latch.h"
#include "utils/wait_event.h"

/* The wait is rare and short, so the walreceiver is spared waking anybody. */
#define POLL_MS 10L

static bool
walreceiver_is_behind_ring(XLogRecPtr position)
{
	TimeLineID timeline;

	return GetWalRcvFlushRecPtr(NULL, &timeline) < position && WalRcvRunning() &&
		NvwalRingReceived(&NvwalServerRing, timeline) >= position;
}

/*
 * If the ring has the WAL up to "position", wait until the walreceiver says so.
 * It does that before it stops, too; see NvwalRdmaDisconnect().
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
