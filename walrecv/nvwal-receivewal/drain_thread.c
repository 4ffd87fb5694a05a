/*
 * drain_thread.c
 *	  The thread that drains while WAL streams in.
 *
 * It makes, writes, syncs and renames the segment files, so an acknowledgement
 * waits for the disk only when the ring is full.  It lives for one stream: the
 * ring's state changes only while there is no such thread.  Once a second it also
 * looks at what others have done to the ring and the folder.
 *
 * A memory ring's WAL is on no disk, so there it drains any WAL at all, after
 * letting it gather for half of the drain interval.  The other half is the disk's.
 */
#include "postgres_fe.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "common/logging.h"
#include "core/ring/drain.h"
#include "core/ring/window.h"
#include "datatype/timestamp.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

/* It divides every segment and ring, so the end of a segment is drained at once. */
#define DRAIN_UNIT NVWAL_MB

#define LOOK_MS 1000

static const NvwalRing *ring; /* NULL unless the thread is running */
static pthread_t thread;
static bool ring_unsafe;
static bool idle;			 /* it has drained all of a memory ring, and is to be told of more */
static XLogRecPtr nudged_at; /* the main thread's own */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;
static pthread_cond_t room_made = PTHREAD_COND_INITIALIZER;
static bool has_work; /* to be done at once */
static bool has_wal;  /* for an idle drainer; that can wait */
static bool stopping;

static void
look_around(void)
{
	NvwalError err;
	bool deleted;

	RequireIntactRing();
	while (!TendMarker(ring, &err) || !TendForgotten(ring, &err) || !TendPartial(&err))
		AwaitDiskOrFail(&err);
	deleted = RingIsDeleted();
	if (!deleted && !RingHasFailed())
		return;
	if (!__atomic_exchange_n(&ring_unsafe, true, __ATOMIC_SEQ_CST))
		pg_log_warning("ring \"%s\" %s", ring->medium.path,
					   deleted ? "has been deleted or replaced; draining it, to make a new one"
							   : "would no longer survive a power cut; draining it");
	WakeMainThread();
}

/* Wait to be told something, for so long at most.  Sets *hurried, and returns false at the end. */
static bool
await_work(int64 microseconds, bool *hurried)
{
	struct timespec deadline;
	int timed_out = 0;
	bool go_on;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	microseconds += deadline.tv_nsec / 1000;
	deadline.tv_sec += microseconds / USECS_PER_SEC;
	deadline.tv_nsec = microseconds % USECS_PER_SEC * 1000;

	pthread_mutex_lock(&mutex);
	while (!has_work && !has_wal && !stopping && !timed_out)
		timed_out = pthread_cond_clockwait(&work_arrived, &mutex, CLOCK_MONOTONIC, &deadline);
	*hurried = has_work;
	has_work = has_wal = false;
	go_on = !stopping;
	pthread_mutex_unlock(&mutex);
	return go_on;
}

/* All that is durable by now.  Chasing the stream's end would cost an fsync for every few commits.
 */
static void
drain_all(void)
{
	NvwalSegments segments = FolderSegments((int) ring->shared->state.segment_size);
	XLogRecPtr target = NvwalRingDurable(ring);
	NvwalError err;

	RequireIntactRing();
	while (NvwalRingDrained(ring) < target)
	{
		while (!NvwalDrainStep(ring, &segments, &err))
			AwaitDiskOrFail(&err);
		pthread_mutex_lock(&mutex);
		pthread_cond_signal(&room_made);
		pthread_mutex_unlock(&mutex);
		if (NvwalRingIsMemory(ring))
			WakeMainThread();
	}
}

static void *
drain_persistent_ring(void *unused)
{
	int idle_seconds = 0;
	bool hurried;

	while (await_work(LOOK_MS * INT64CONST(1000), &hurried))
	{
		look_around();
		if (!hurried &&
			(arguments.status_interval == 0 || ++idle_seconds < arguments.status_interval))
			continue;
		idle_seconds = 0;
		drain_all();
	}
	return NULL;
}

/*
 * We say that we are idle before we look for WAL, and the stream looks after it has
 * added some.  A busy ring thus costs it no wake-up.
 */
static bool
become_idle(void)
{
	__atomic_store_n(&idle, true, __ATOMIC_SEQ_CST);
	if (NvwalRingDrained(ring) >= __atomic_load_n(&ring->shared->durable, __ATOMIC_SEQ_CST))
		return true;
	__atomic_store_n(&idle, false, __ATOMIC_SEQ_CST);
	return false;
}

static void *
drain_memory_ring(void *unused)
{
	int64 gathering = arguments.drain_interval * INT64CONST(1000) / 2;
	int64 began = 0; /* the WAL that is waiting came after this */
	int64 looked = 0;
	int64 pause = 0;
	bool was_idle = true;
	bool hurried;

	while (await_work(pause, &hurried))
	{
		int64 now = NvwalClock();

		if (now - looked >= NVWAL_PEER_CHECK * INT64CONST(1000))
		{
			look_around();
			looked = now;
		}
		pause = (TendExposure(ring, drain_all) ? NVWAL_PEER_CHECK : LOOK_MS) * INT64CONST(1000);

		if (was_idle)
			began = now;
		if (hurried || now - began >= gathering)
		{
			began = NvwalClock();
			drain_all();
		}
		was_idle = become_idle();
		if (!was_idle)
			pause = Min(pause, Max(began + gathering - NvwalClock(), 0));
	}
	return NULL;
}

static void
tell_drainer(bool *flag)
{
	pthread_mutex_lock(&mutex);
	*flag = true;
	pthread_cond_signal(&work_arrived);
	pthread_mutex_unlock(&mutex);
}

void
StartDrainer(const NvwalRing *active_ring)
{
	sigset_t all;
	sigset_t usual;
	int error;

	ring = active_ring;
	nudged_at = NvwalRingDurable(ring);
	has_work = has_wal = stopping = ring_unsafe = idle = false;

	/* Signals must interrupt the main thread's sleep.  A fault is the thread's own. */
	sigfillset(&all);
	sigdelset(&all, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &all, &usual);
	error = pthread_create(
		&thread, NULL, NvwalRingIsMemory(ring) ? drain_memory_ring : drain_persistent_ring, NULL);
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	if (error != 0)
		pg_fatal("could not create thread: %s", strerror(error));
}

/* Have all the WAL that is in the ring drained at once. */
void
HurryDrainer(void)
{
	tell_drainer(&has_work);
}

/* Wake the drainer, if enough WAL has come to be worth a write, or a memory ring has any. */
void
NudgeDrainer(void)
{
	XLogRecPtr durable = NvwalRingDurable(ring);

	if (durable / DRAIN_UNIT != nudged_at / DRAIN_UNIT)
		HurryDrainer();
	else if (durable != nudged_at && __atomic_load_n(&idle, __ATOMIC_SEQ_CST) &&
			 __atomic_exchange_n(&idle, false, __ATOMIC_SEQ_CST))
		tell_drainer(&has_wal);
	nudged_at = durable;
}

/* If the ring is full, wait until it is not. */
void
AwaitRoom(void)
{
	HurryDrainer();
	pthread_mutex_lock(&mutex);
	while (NvwalRingDurable(ring) == NvwalRingLimit(ring))
		pthread_cond_wait(&room_made, &mutex);
	pthread_mutex_unlock(&mutex);
}

/* If so, the stream must end, and acknowledge nothing more. */
bool
DrainerWantsNewRing(void)
{
	return __atomic_load_n(&ring_unsafe, __ATOMIC_RELAXED);
}

/* Some WAL may be left in the ring.  Harmless if there is no drainer. */
void
StopDrainer(void)
{
	if (ring == NULL)
		return;
	tell_drainer(&stopping);
	pthread_join(thread, NULL);
	ring = NULL;
}
