/*
 * drain_thread.c
 *	  The thread that drains while WAL streams in.
 *
 * It makes, writes, syncs and renames the segment files, so an acknowledgement
 * waits for the disk only when the ring is full.  It lives for one stream: the
 * ring's state changes only while there is no such thread.  Once a second it also
 * looks at what others have done to the ring and the folder.
 */
#include "postgres_fe.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "common/logging.h"
#include "core/ring/drain.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

/* It divides every segment and ring, so the end of a segment is drained at once. */
#define DRAIN_UNIT NVWAL_MB

/* Interrupts the main thread's sleep, and does nothing else. */
#define WAKE_SIGNAL SIGURG

static const NvwalRing *ring; /* NULL unless the thread is running */
static pthread_t thread;
static pthread_t main_thread;
static bool ring_deleted;
static XLogRecPtr nudged_at; /* the main thread's own */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;
static pthread_cond_t room_made = PTHREAD_COND_INITIALIZER;
static bool has_work;
static bool stopping;

static void
wake_up(int signal_number)
{
}

static void
look_around(void)
{
	NvwalError err;

	RequireIntactRing();
	while (!TendMarker(ring, &err) || !TendForgotten(ring, &err) || !TendPartial(&err))
		AwaitDiskOrFail(&err);
	if (!RingIsDeleted())
		return;
	if (!__atomic_exchange_n(&ring_deleted, true, __ATOMIC_SEQ_CST))
		pg_log_warning("ring \"%s\" has been deleted or replaced; draining it, to make a new one",
					   ring->medium.path);
	pthread_kill(main_thread, WAKE_SIGNAL);
}

/* Wait to be nudged, for a second at most.  Sets *nudged, and returns false at the end. */
static bool
await_work(bool *nudged)
{
	struct timespec deadline;
	int timed_out = 0;
	bool go_on;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec++;

	pthread_mutex_lock(&mutex);
	while (!has_work && !stopping && !timed_out)
		timed_out = pthread_cond_clockwait(&work_arrived, &mutex, CLOCK_MONOTONIC, &deadline);
	*nudged = has_work;
	has_work = false;
	go_on = !stopping;
	pthread_mutex_unlock(&mutex);
	return go_on;
}

static void *
drain(void *unused)
{
	NvwalSegments segments = FolderSegments((int) ring->shared->state.segment_size);
	NvwalError err;
	int idle_seconds = 0;
	bool nudged;

	while (await_work(&nudged))
	{
		/* Chasing the stream's end would cost an fsync for every few commits. */
		XLogRecPtr target = NvwalRingDurable(ring);

		look_around();
		if (!nudged &&
			(arguments.status_interval == 0 || ++idle_seconds < arguments.status_interval))
			continue;
		idle_seconds = 0;
		while (NvwalRingDrained(ring) < target)
		{
			while (!NvwalDrainStep(ring, &segments, &err))
				AwaitDiskOrFail(&err);
			pthread_mutex_lock(&mutex);
			pthread_cond_signal(&room_made);
			pthread_mutex_unlock(&mutex);
		}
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
	has_work = stopping = ring_deleted = false;
	main_thread = pthread_self();
	pqsignal(WAKE_SIGNAL, wake_up);

	/* Signals must interrupt the main thread's sleep.  A fault is the thread's own. */
	sigfillset(&all);
	sigdelset(&all, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &all, &usual);
	error = pthread_create(&thread, NULL, drain, NULL);
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	if (error != 0)
		pg_fatal("could not create thread: %s", strerror(error));
}

/* Wake the drainer, if enough WAL has come to be worth a write. */
void
NudgeDrainer(void)
{
	XLogRecPtr durable = NvwalRingDurable(ring);

	if (durable / DRAIN_UNIT == nudged_at / DRAIN_UNIT)
		return;
	nudged_at = durable;
	tell_drainer(&has_work);
}

/* If the ring is full, wait until it is not. */
void
AwaitRoom(void)
{
	tell_drainer(&has_work);
	pthread_mutex_lock(&mutex);
	while (NvwalRingDurable(ring) == NvwalRingLimit(ring))
		pthread_cond_wait(&room_made, &mutex);
	pthread_mutex_unlock(&mutex);
}

/* If so, the stream must end, and acknowledge nothing more. */
bool
DrainerWantsNewRing(void)
{
	return __atomic_load_n(&ring_deleted, __ATOMIC_RELAXED);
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
