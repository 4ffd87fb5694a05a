/*
 * waits.c
 *	  How a backend waits for its standbys, and replay for the stream.
 *
 * core/transport/pace.h has the idea.  The walsender's and the walreceiver's waits
 * are with the rest of their loops' calls.
 */
#include "postgres.h"

#include "core/server/server.h"
#include "core/server/settings.h"
#include "replication/syncrep.h"
#include "storage/pmsignal.h"
#include "storage/proc.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

/* How long after a commit with remote_apply we expect another */
#define APPLY_EXPECTED_MS 1000

/* The same for a commit that waits for a standby at all */
#define WAIT_EXPECTED_USEC 1000000

static Latch *to_wake[64];
static int to_wake_count;

static bool apply_awaited; /* since replay last waited */

/* As NvwalPollBriefly(), by the server's setting.  Only a sleep ends us if the postmaster dies. */
bool
NvwalPollAs(uint32 wait_event, NvwalPace *pace, NvwalHasNews has_news, void *argument)
{
	bool got;

	if (!NvwalEnabled || !PostmasterIsAlive())
		return false;
	pgstat_report_wait_start(wait_event);
	got = NvwalPollBriefly(pace, nvwal_poll_limit, has_news, argument);
	pgstat_report_wait_end();
	return got;
}

static bool
nap_would_pay(NvwalPace *pace)
{
	return NvwalEnabled && nvwal_poll_limit > 0 && NvwalIsBusy(pace) && PostmasterIsAlive();
}

/* If the stream is busy, let WAL gather, unknown to those who would wake us for each commit. */
bool
NvwalNapAs(uint32 wait_event, NvwalPace *pace)
{
	if (!nap_would_pay(pace))
		return false;
	pgstat_report_wait_start(wait_event);
	pg_usleep(NVWAL_NAP_USEC);
	pgstat_report_wait_end();
	return true;
}

static int64
since_awaited(void)
{
	return NvwalClock() - __atomic_load_n(&NvwalCtl->last_awaited, __ATOMIC_SEQ_CST);
}

/*
 * The same for a synchronous standby's walsender on a memory ring, while no commits wait
 * for it.  The first that does ends the nap: we join the queue before our last look at the
 * time, and it wakes the queue after it has set the time.
 */
bool
NvwalNapUnlessAwaited(NvwalPace *pace)
{
	if (!NvwalMemory || since_awaited() < WAIT_EXPECTED_USEC || !nap_would_pay(pace))
		return false;
	ConditionVariablePrepareToSleep(&NvwalCtl->awaited);
	if (since_awaited() >= WAIT_EXPECTED_USEC)
		(void) ConditionVariableTimedSleep(&NvwalCtl->awaited, NVWAL_NAP_USEC / 1000,
										   WAIT_EVENT_WAL_SENDER_MAIN);
	ConditionVariableCancelSleep();
	return true;
}

/* While the time is recent nobody naps, so a run of commits seldom has to write it. */
static void
end_naps(void)
{
	if (!NvwalMemory || since_awaited() < WAIT_EXPECTED_USEC / 2)
		return;
	__atomic_store_n(&NvwalCtl->last_awaited, NvwalClock(), __ATOMIC_SEQ_CST);
	ConditionVariableBroadcast(&NvwalCtl->awaited);
}

static bool
is_released(void *unused)
{
	return ((volatile PGPROC *) MyProc)->syncRepState == SYNC_REP_WAIT_COMPLETE;
}

/*
 * A backend has joined a queue for the standbys.  Only the first in it polls: the
 * others would take the CPU from those that they wait for.
 */
void
NvwalPollForStandby(bool first)
{
	static NvwalPace pace;

	end_naps();
	if (first && NvwalSendsWithoutDisk())
		(void) NvwalPollAs(WAIT_EVENT_SYNC_REP, &pace, is_released, NULL);
}

/*
 * Set a released backend's latch at the next NvwalWakeReleased().  Woken under
 * SyncRepLock, it could take our CPU, and then sleep on that lock at its next commit.
 */
void
NvwalWakeLater(Latch *latch)
{
	to_wake[to_wake_count++] = latch;
	if (!NvwalEnabled || to_wake_count == lengthof(to_wake))
		NvwalWakeReleased();
}

void
NvwalWakeReleased(void)
{
	for (int i = 0; i < to_wake_count; i++)
		SetLatch(to_wake[i]);
	to_wake_count = 0;
}

/* Replay has come to a commit that waits for it. */
void
NvwalApplyIsAwaited(void)
{
	apply_awaited = true;
}

static bool
is_set(void *latch)
{
	return ((volatile Latch *) latch)->is_set;
}

/*
 * Replay has caught up.  It is urgent only while commits wait for it.  Returns true
 * if the latch is now set.
 */
bool
NvwalReplayLinger(Latch *latch)
{
	static NvwalPace pace;
	static TimestampTz urgent_until;
	TimestampTz now = GetCurrentTimestamp();

	if (apply_awaited)
		urgent_until = TimestampTzPlusMilliseconds(now, APPLY_EXPECTED_MS);
	apply_awaited = false;
	if (now < urgent_until)
		return NvwalPollAs(WAIT_EVENT_RECOVERY_WAL_STREAM, &pace, is_set, latch);
	return NvwalNapAs(WAIT_EVENT_RECOVERY_WAL_STREAM, &pace) && is_set(latch);
}
