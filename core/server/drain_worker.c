/*
 * drain_worker.c
 *	  The background worker that drains the ring before anyone has to.
 *
 * It is a background worker because the WAL writer does not run in recovery,
 * and should not wait for a disk while asynchronous commits wait for it.  It
 * drains whenever the WAL has grown by one stride, and otherwise once a second.
 * At least once a second it also looks whether the ring is still there.
 *
 * A memory ring's WAL is on no disk, so there it drains any WAL at all, after
 * letting it gather for half of nvwal_drain_interval.  The other half is the disk's.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "port/pg_bitutils.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "replication/logicallauncher.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "storage/procsignal.h"
#include "utils/backend_status.h"
#include "utils/wait_event.h"

#define DRAIN_INTERVAL_MS 1000
#define WATCH_GAP_USEC 100000
#define MAX_STRIDE (4 * NVWAL_MB)

/* After an error, such as a full disk, the worker exits and is started again. */
#define RESTART_SECONDS 2

void
NvwalDrainerRegister(void)
{
	BackgroundWorker worker = {
		.bgw_name = "nvwal drainer",
		.bgw_type = "nvwal drainer",
		.bgw_flags = BGWORKER_SHMEM_ACCESS,
		.bgw_start_time = BgWorkerStart_PostmasterStart,
		.bgw_restart_time = RESTART_SECONDS,
		.bgw_library_name = "postgres",
		.bgw_function_name = "NvwalDrainerMain",
	};

	if (nvwal_path[0] == '\0')
		return;

	/* Only the logical replication launcher is registered before us. */
	if (max_worker_processes > (max_logical_replication_workers > 0 ? 1 : 0))
		RegisterBackgroundWorker(&worker);
	else if (nvwal_memory)
		ereport(FATAL, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("nvwal_memory needs a background worker slot for the nvwal drainer"),
				errhint("Raise \"max_worker_processes\"."));
	else
		ereport(
			LOG, errmsg("there is no background worker slot for the nvwal drainer"),
			errdetail(
				"Commits will wait whenever the ring is full, archiving may lag, and it will go unnoticed if the ring is deleted or its memory fails."),
			errhint("Raise \"max_worker_processes\"."));
}

/* Returns false if there is none. */
static bool
wake_drainer(void)
{
	ProcNumber drainer = *(volatile ProcNumber *) &NvwalCtl->drainer;

	if (drainer != INVALID_PROC_NUMBER)
		SetLatch(&GetPGProcByNumber(drainer)->procLatch);
	return drainer != INVALID_PROC_NUMBER;
}

/* Have a memory ring drained at once.  Returns false if there is no drainer to do it. */
bool
NvwalDrainerHurry(void)
{
	__atomic_store_n(&NvwalCtl->drainer_hurried, true, __ATOMIC_SEQ_CST);
	return wake_drainer();
}

/*
 * Tell the drainer that durable has moved.  The stride is a power of two no
 * larger than a segment, so a finished segment always wakes it.
 */
void
NvwalDrainerNudge(XLogRecPtr old_durable, XLogRecPtr new_durable)
{
	static uint64 stride = 0;

	if (stride == 0)
		stride = pg_prevpower2_64(
			Min(NvwalServerRing.capacity / 4, Min(MAX_STRIDE, (uint64) wal_segment_size)));
	if ((old_durable ^ new_durable) >= stride)
		(void) NvwalDrainerHurry();
	else if (__atomic_load_n(&NvwalCtl->drainer_idle, __ATOMIC_SEQ_CST) &&
			 __atomic_exchange_n(&NvwalCtl->drainer_idle, false, __ATOMIC_SEQ_CST))
		(void) wake_drainer();
}

static void
sleep_for(long timeout_ms)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, timeout_ms,
					 WAIT_EVENT_NVWAL_DRAINER_MAIN);
	ResetLatch(MyLatch);
}

static XLogRecPtr
load(const XLogRecPtr *position)
{
	return __atomic_load_n(position, __ATOMIC_SEQ_CST);
}

static bool
is_called_for(void)
{
	return __atomic_load_n(&NvwalCtl->drainer_hurried, __ATOMIC_SEQ_CST) || ConfigReloadPending ||
		ShutdownRequestPending;
}

/*
 * One round for a memory ring: drain, and wait until the next drain is due.
 *
 * 1. Drain, unless others are at it and get on.  Commits that wait for the disk do
 *	  that, and would otherwise have to be woken after our turn.
 * 2. If no WAL has come for a whole round, sleep until some does.  We say so before
 *	  we look, and writers look after they have added it; so a busy ring costs them
 *	  no wake-up.
 * 3. Let WAL gather.  A long interval must not keep us from noticing a lost peer.
 */
static void
tend_memory_ring(void)
{
	static XLogRecPtr drained_before;
	const NvwalShared *ring = &NvwalCtl->ring;
	int64 began = NvwalClock();
	XLogRecPtr durable = load(&ring->durable);
	bool moved = load(&ring->drained) != drained_before;
	bool exposed;
	bool idle;
	int64 left;

	if (!moved || load(&NvwalCtl->draining) < durable)
		NvwalDrainWAL(durable);
	exposed = NvwalTendExposure();

	idle = durable == drained_before;
	drained_before = load(&ring->drained);
	if (idle)
	{
		__atomic_store_n(&NvwalCtl->drainer_idle, true, __ATOMIC_SEQ_CST);
		if (load(&ring->durable) == durable && !is_called_for())
			sleep_for(exposed ? NVWAL_PEER_CHECK : DRAIN_INTERVAL_MS);
		__atomic_store_n(&NvwalCtl->drainer_idle, false, __ATOMIC_SEQ_CST);
		idle = load(&ring->durable) == durable;
		began = NvwalClock();
	}

	while (!idle && !is_called_for() &&
		   (left = Max(nvwal_drain_interval / 2, 1) - (NvwalClock() - began) / 1000) > 0)
	{
		sleep_for(Min(left, NVWAL_PEER_CHECK));
		if (left > NVWAL_PEER_CHECK)
			(void) NvwalTendExposure();
	}
	__atomic_store_n(&NvwalCtl->drainer_hurried, false, __ATOMIC_SEQ_CST);
}

static void
withdraw(int code, Datum arg)
{
	NvwalCtl->drainer = INVALID_PROC_NUMBER;
}

void
NvwalDrainerMain(Datum arg)
{
	int64 watched = 0;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();

	/* Appear in pg_stat_activity, with our wait events. */
	InitProcessPhase2();
	InitializeSessionUserIdStandalone();
	pgstat_beinit();
	pgstat_bestart_initial();
	pgstat_bestart_final();

	on_shmem_exit(withdraw, 0);
	NvwalCtl->drainer = MyProcNumber;

	while (!ShutdownRequestPending)
	{
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		if (NvwalCtl->claiming)
		{
			sleep_for(NVWAL_PEER_CHECK);
			continue;
		}
		if (NvwalClock() - watched >= WATCH_GAP_USEC)
		{
			NvwalWatchRing();
			watched = NvwalClock();
		}

		if (NvwalMemory)
			tend_memory_ring();
		else
			NvwalDrainWAL(PG_UINT64_MAX);
		pgstat_report_wal(false);
		if (!NvwalMemory)
			sleep_for(DRAIN_INTERVAL_MS);
	}

	/* A worker that exits with 0 is never started again. */
	proc_exit(1);
}
