/*
 * exposure.c
 *	  Keeping on disk whether a reboot would make the folder forget.
 *
 * The rules are a standby's (core/server/exposure.c): with a memory ring we are
 * *exposed* from before we acknowledge WAL that the folder lacks, until the server is
 * lost and the ring is drained.  But here the drainer writes the marker both times, so
 * that the stream never waits for a disk.  The two threads need no lock:
 *
 *	  the stream:	find WAL durable, then see "exposed", then acknowledge that WAL
 *	  the drainer:	clear "exposed", then drain all that is durable, then write the marker
 *
 * When a connection ends, ReleaseRing() drains and removes the marker altogether.
 */
#include "postgres_fe.h"

#include "common/logging.h"
#include "core/ring/window.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

/* After the marker could not be written */
#define RETRY_USEC 1000000

/* Both threads use these. */
static bool exposed;
static bool wanted; /* the stream has held an acknowledgement back */
static bool ping_due;
static int64 last_heard;

/* The drainer's own */
static bool on_disk; /* the marker or the note may say "exposed" */
static int64 last_ping;

/* For a new claim, before the folder is marked */
void
ResetExposure(void)
{
	exposed = wanted = ping_due = on_disk = false;
}

bool
IsExposed(void)
{
	return __atomic_load_n(&exposed, __ATOMIC_SEQ_CST);
}

/*
 * May the WAL that the stream has found durable be acknowledged, although it is not
 * drained?  If not, the drainer wakes the stream when it is worth asking again.
 */
bool
AskForExposure(void)
{
	if (IsExposed())
		return true;
	if (!__atomic_exchange_n(&wanted, true, __ATOMIC_SEQ_CST))
		HurryDrainer();
	return false;
}

void
HeardFromServer(void)
{
	__atomic_store_n(&last_heard, NvwalClock(), __ATOMIC_RELAXED);
}

/* Is the stream to ask the server for a sign of life? */
bool
TakePing(void)
{
	return __atomic_load_n(&ping_due, __ATOMIC_SEQ_CST) &&
		__atomic_exchange_n(&ping_due, false, __ATOMIC_SEQ_CST);
}

/* A full disk is no reason to stop draining: the segment's file has its room already. */
static bool
write_marker(const NvwalRing *ring, bool value)
{
	static int64 retry_at;
	static bool failing;
	NvwalError err;

	if (NvwalClock() < retry_at)
		return false;

	/* A write that fails may have taken effect all the same. */
	on_disk = true;
	if (MarkFolder(ring, value, &err))
	{
		on_disk = value;
		failing = false;
		return true;
	}
	if (!failing)
		pg_log_warning("%s; until the marker can be written, commits wait for the directory",
					   err.message);
	failing = true;
	retry_at = NvwalClock() + RETRY_USEC;
	return false;
}

static void
begin_exposure(const NvwalRing *ring)
{
	if (!write_marker(ring, true))
		return;
	__atomic_store_n(&exposed, true, __ATOMIC_SEQ_CST);
	__atomic_store_n(&wanted, false, __ATOMIC_SEQ_CST);
	WakeMainThread();
}

static void
end_exposure(const NvwalRing *ring, void (*drain_all)(void))
{
	__atomic_store_n(&exposed, false, __ATOMIC_SEQ_CST);
	__atomic_store_n(&wanted, false, __ATOMIC_SEQ_CST);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	drain_all();
	if (write_marker(ring, false) && arguments.verbose)
		pg_log_info("the server is silent; the directory has all the WAL that was acknowledged");
}

/* For the drainer.  Returns true if it is to come back within NVWAL_PEER_CHECK. */
bool
TendExposure(const NvwalRing *ring, void (*drain_all)(void))
{
	int64 now = NvwalClock();
	int64 silence_ms = (now - __atomic_load_n(&last_heard, __ATOMIC_RELAXED)) / 1000;

	if (silence_ms >= NVWAL_PEER_LOST)
	{
		if (on_disk)
			end_exposure(ring, drain_all);
	}
	else if (!IsExposed())
	{
		if (__atomic_load_n(&wanted, __ATOMIC_SEQ_CST))
			begin_exposure(ring);
	}
	else if (silence_ms >= NVWAL_PEER_PING && (now - last_ping) / 1000 >= NVWAL_PEER_CHECK)
	{
		last_ping = now;
		__atomic_store_n(&ping_due, true, __ATOMIC_SEQ_CST);
		WakeMainThread();
	}
	return on_disk;
}
