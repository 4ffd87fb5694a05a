/*
 * exposure.c
 *	  Keeping on disk whether a reboot would make this server forget.
 *
 * A server with a memory ring is *exposed* while it may send or acknowledge
 * undrained WAL, and its marker says so first.  That lasts while it has a *peer*:
 * its primary, or a standby that commits may wait for.  When it loses the peer it
 * holds the only copy, so it drains at once and ends the exposure.  A reboot
 * after that costs nothing, and it knows so.
 *
 * The two sides need no lock against each other:
 *
 *	  a stream:		find WAL durable, then see "exposed", then let that WAL go
 *	  the drainer:	clear "exposed", then drain all that is durable, then write the marker
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "replication/walreceiver.h"
#include "replication/walsender.h"
#include "storage/lwlock.h"
#include "utils/wait_event.h"

/* After the marker could not be written */
#define RETRY_USEC 1000000

/* A ring that was deleted has no marker, in which to say so. */
bool
NvwalIsExposed(void)
{
	return __atomic_load_n(&NvwalCtl->exposed, __ATOMIC_SEQ_CST) && !NvwalRingIsMissing();
}

/* The caller holds NvwalDrainLock.  A full disk is no reason to stop draining or streaming. */
static bool
write_marker(bool exposed)
{
	static int64 retry_at;
	NvwalMarker marker = NvwalMarkerOf(&NvwalServerRing, NvwalCtl->backup_label);
	NvwalError err;
	bool ok;

	if (NvwalClock() < retry_at)
		return false;

	/* A write that fails may have taken effect all the same. */
	NvwalCtl->marker_exposed = true;
	marker.exposed = exposed;
	pgstat_report_wait_start(WAIT_EVENT_NVWAL_DRAIN_SYNC);
	ok = NvwalMarkerCreate(XLOGDIR, &marker, &err);
	pgstat_report_wait_end();
	if (ok)
	{
		NvwalCtl->marker_exposed = exposed;
		return true;
	}
	NvwalDetail(&err, "Until the marker can be written, commits wait for pg_wal.");
	NvwalReport(WARNING, &err);
	retry_at = NvwalClock() + RETRY_USEC;
	return false;
}

/* A ring that was deleted, or let go of at shutdown, has no marker any more. */
static bool
has_marker(void)
{
	return (NvwalCtl->ring.state.flags & NVWAL_IN_USE) && !NvwalRingIsMissing();
}

/*
 * May the WAL that the caller has found durable be sent or acknowledged, although
 * it is not drained?  If not, the drain lets it go on later.
 */
bool
NvwalExpose(void)
{
	bool exposed;

	if (NvwalIsExposed())
		return true;
	if (NvwalRingIsMissing())
		return false;

	LWLockAcquire(NvwalDrainLock, LW_EXCLUSIVE);
	exposed = NvwalIsExposed() || (has_marker() && write_marker(true));
	if (exposed)
	{
		NvwalHeardFromPeer();
		__atomic_store_n(&NvwalCtl->exposed, true, __ATOMIC_SEQ_CST);
		(void) NvwalDrainerHurry(); /* it must begin to watch the peer */
	}
	LWLockRelease(NvwalDrainLock);
	return exposed;
}

void
NvwalHeardFromPeer(void)
{
	__atomic_store_n(&NvwalCtl->last_heard, NvwalClock(), __ATOMIC_RELAXED);
}

/* If there is another peer, the exposure goes on, or begins again, when that is heard from. */
void
NvwalPeerLost(void)
{
	__atomic_store_n(&NvwalCtl->last_heard, 0, __ATOMIC_RELAXED);
	(void) NvwalDrainerHurry();
}

static int64
silence_ms(void)
{
	return (NvwalClock() - (int64) __atomic_load_n(&NvwalCtl->last_heard, __ATOMIC_RELAXED)) / 1000;
}

bool
NvwalPeerIsLost(void)
{
	return silence_ms() >= NVWAL_PEER_LOST;
}

/* Is this process's stream to ask its peer for a sign of life? */
bool
NvwalPingIsDue(void)
{
	static uint32 answered;
	uint32 before = answered;

	answered = NvwalCtl->pings;
	return answered != before;
}

/* While a sender can acknowledge for us, this only drains. */
static void
end_exposure(void)
{
	LWLockAcquire(NvwalDrainLock, LW_EXCLUSIVE);
	if (!__atomic_load_n(&NvwalCtl->peer_acknowledges, __ATOMIC_SEQ_CST))
	{
		__atomic_store_n(&NvwalCtl->exposed, false, __ATOMIC_SEQ_CST);
		pg_memory_barrier();
	}
	LWLockRelease(NvwalDrainLock);

	NvwalDrainWAL(PG_UINT64_MAX);

	/* Whoever has begun another exposure meanwhile has set the flag under this lock. */
	LWLockAcquire(NvwalDrainLock, LW_EXCLUSIVE);
	if (!has_marker())
		NvwalCtl->marker_exposed = false;
	else if (!NvwalIsExposed())
		(void) write_marker(false);
	LWLockRelease(NvwalDrainLock);
}

/* For the drainer.  Returns true if it is to come back within NVWAL_PEER_CHECK. */
bool
NvwalTendExposure(void)
{
	if (!*(volatile bool *) &NvwalCtl->marker_exposed)
		return false;
	if (NvwalPeerIsLost() || !NvwalIsExposed())
		end_exposure();
	else if (silence_ms() >= NVWAL_PEER_PING)
	{
		NvwalCtl->pings++;
		WalRcvForceReply();
		WalSndWakeup(true, false);
	}
	return true;
}
