/*
 * drain_worker.c
 *	  The background worker that drains the ring before anyone has to.
 *
 * It is a background worker because the WAL writer does not run in recovery,
 * and should not wait for a disk while asynchronous commits wait for it.  It
 * drains whenever the WAL has grown by one stride, and otherwise once a second.
 * Each time it also looks whether the ring is still there.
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
	else
		ereport(
			LOG, errmsg("there is no background worker slot for the nvwal drainer"),
			errdetail(
				"Commits will wait whenever the ring is full, archiving may lag, and it will go unnoticed if the ring is deleted."),
			errhint("Raise \"max_worker_processes\"."));
}

/*
 * Tell the drainer that durable has moved.  The stride is a power of two no
 * larger than a segment, so a finished segment always wakes it.
 */
void
NvwalDrainerNudge(XLogRecPtr old_durable, XLogRecPtr new_durable)
{
	static uint64 stride = 0;
	ProcNumber drainer;

	if (stride == 0)
		stride = pg_prevpower2_64(
			Min(NvwalServerRing.capacity / 4, Min(MAX_STRIDE, (uint64) wal_segment_size)));
	if ((old_durable ^ new_durable) < stride)
		return;

	drainer = *(volatile ProcNumber *) &NvwalCtl->drainer;
	if (drainer != INVALID_PROC_NUMBER)
		SetLatch(&GetPGProcByNumber(drainer)->procLatch);
}

static void
withdraw(int code, Datum arg)
{
	NvwalCtl->drainer = INVALID_PROC_NUMBER;
}

void
NvwalDrainerMain(Datum arg)
{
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
		if (!NvwalCtl->claiming)
		{
			NvwalWatchRing();
			NvwalDrainWAL(PG_UINT64_MAX);
		}
		pgstat_report_wal(false);

		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 DRAIN_INTERVAL_MS, WAIT_EVENT_NVWAL_DRAINER_MAIN);
		ResetLatch(MyLatch);
	}

	/* A worker that exits with 0 is never started again. */
	proc_exit(1);
}
