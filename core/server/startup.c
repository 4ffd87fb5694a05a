/*
 * startup.c
 *	  Claiming the ring when the server starts.
 *
 * The postmaster claims the ring as it creates shared memory, and again after
 * each crash, so its children inherit the mapping and the lock.  After a
 * crash the ring is drained: recovery then finds all the WAL in files, as it
 * expects.  That can take long, so it is left to the startup process, while the
 * postmaster answers clients.  But only the postmaster can map another size.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "common/controldata_utils.h"
#include "core/ring/drain.h"
#include "core/ring/header.h"
#include "core/ring/records.h"
#include "core/server/connections.h"
#include "core/ring/libraries.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "core/wal/intact.h"
#include "miscadmin.h"
#include "postmaster/startup.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

bool NvwalEnabled = false;
bool NvwalDirect = false;
bool NvwalMemory = false;
NvwalRing NvwalServerRing;
NvwalCtlData *NvwalCtl = NULL;

/* The startup process inherits these. */
static ControlFileData control;
static NvwalSegments segments;
static NvwalClaim claim;

Size
NvwalShmemSize(void)
{
	return add_size(sizeof(NvwalCtlData) + NvwalHintsShmemSize(), NvwalConnectionsShmemSize());
}

/* Let go of the ring, in a process that will not touch WAL again. */
void
NvwalDetach(void)
{
	NvwalUnmapBuffers();
	if (NvwalEnabled)
		NvwalMediumClose(&NvwalServerRing.medium);
}

/* This runs before postmaster.pid goes, so a restart finds the ring unlocked. */
static void
detach_at_exit(int code, Datum arg)
{
	NvwalDetach();
}

static bool
drain_with_progress(NvwalError *err)
{
	const NvwalRing *ring = &NvwalServerRing;
	TimestampTz began = GetCurrentTimestamp();
	TimestampTz reported = began;
	bool ok = NvwalRingCollect(ring, err);

	while (ok && NvwalRingDrained(ring) < NvwalRingDurable(ring))
	{
		TimestampTz now = GetCurrentTimestamp();

		if (log_startup_progress_interval > 0 &&
			TimestampDifferenceExceeds(reported, now, log_startup_progress_interval))
		{
			ereport(LOG,
					errmsg("draining the ring, elapsed time: %.2f s, current LSN: %X/%X, "
						   "end LSN: %X/%X",
						   (double) (now - began) / USECS_PER_SEC,
						   LSN_FORMAT_ARGS(NvwalRingDrained(ring)),
						   LSN_FORMAT_ARGS(NvwalRingDurable(ring))));
			reported = now;
		}
		ok = NvwalDrainStep(ring, &segments, err);
	}
	return ok;
}

/* A standby can replay without its newest WAL, which may make the room for it. */
static bool
may_start_undrained(const NvwalError *err)
{
	return NvwalIsOutOfRoom(err) && AmStartupProcess() && access(STANDBY_SIGNAL_FILE, F_OK) == 0 &&
		!(NvwalCtl->ring.state.flags & NVWAL_PRIMARY);
}

static void
finish_claim(void)
{
	NvwalRing *ring = &NvwalServerRing;
	NvwalError err;

	if (!NvwalCheckWal(ring, &segments, &claim.intact_end, &err))
		NvwalReport(FATAL, &err);
	if (drain_with_progress(&err))
	{
		if (!NvwalFinishClaim(ring, &claim, &err))
			NvwalReport(FATAL, &err);
		NvwalCtl->high_water = NvwalCtl->ring.state.high_water;
	}
	else if (may_start_undrained(&err))
	{
		NvwalNoteDrain(false, &err);
		NvwalStrand(&err);
		claim.recovered_to = NvwalRingDrained(ring);
		if (NvwalCtl->high_water.position < NvwalRingDurable(ring))
			NvwalCtl->high_water = (NvwalSeam){.position = NvwalRingDurable(ring),
											   .timeline = NvwalRingTimeline(ring)};
	}
	else
		NvwalReport(FATAL, &err);
	pg_write_barrier();
	NvwalCtl->claiming = false;
}

static bool
needs_new_mapping(void)
{
	const NvwalMedium *medium = &NvwalServerRing.medium;

	return NvwalServerRing.capacity != claim.capacity ||
		(!medium->is_device && medium->length != NVWAL_HEADER_SIZE + claim.capacity);
}

static void
begin_using_ring(void)
{
	NvwalCtl->backup_label = claim.says.backup_label;
	NvwalCtl->high_water = NvwalCtl->ring.state.high_water;
	NvwalCtl->claiming = claim.unfinished;
	if (claim.unfinished && needs_new_mapping())
		finish_claim();

	NvwalMediumAskForHugePages(&NvwalServerRing.medium);
	NvwalClearTrouble(&NvwalServerRing);

	/* After a crash we have kept the ring open, and may already know better than to trust it. */
	NvwalWatchPlatform();
	if (!NvwalEnabled)
		on_proc_exit(detach_at_exit, 0);
	NvwalEnabled = true;
	NvwalDirect = nvwal_insert_mode == NVWAL_INSERT_DIRECT;
	NvwalMemory = nvwal_memory;
}

/* Exits if the data directory and the configured ring do not go together. */
static void
settle_ownership(void)
{
	static char *ring_path;
	bool crc_ok; /* LocalProcessControlFile() has checked it */
	ControlFileData *copy = get_controlfile(DataDir, &crc_ok);
	NvwalError err;

	control = *copy;
	pfree(copy);
	if (ring_path == NULL && nvwal_path[0] != '\0')
		ring_path = make_absolute_path(nvwal_path);
	if (nvwal_memory && nvwal_emulate)
		ereport(FATAL, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("nvwal_memory and nvwal_emulate exclude each other"),
				errhint("Use nvwal_memory for real data, and nvwal_emulate for a trial."));
	NvwalServerRing.shared = &NvwalCtl->ring;
	NvwalCloseChangedRing();

	segments = NvwalStartupSegments();
	claim = (NvwalClaim){
		.data_directory = DataDir,
		.control = &control,
		.system_identifier = control.system_identifier,
		.segments = &segments,
		.ring_path = ring_path,
		.config_file = ConfigFileName,
		.capacity = nvwal_size * NVWAL_MB,
		.emulate = nvwal_emulate,
		.memory = nvwal_memory,
		.still_open = NvwalServerRing.medium.base != NULL,
		.drains_later = true,
	};
	if (!NvwalClaimRing(&NvwalServerRing, &claim, &err))
		NvwalReport(FATAL, &err);
	if (ring_path != NULL)
		begin_using_ring();
	NvwalUnloadLibraries();
}

void
NvwalShmemInit(void)
{
	bool found;

	NvwalCtl = ShmemInitStruct("nvwal", sizeof(NvwalCtlData), &found);
	memset(NvwalCtl, 0, sizeof(NvwalCtlData));
	pg_atomic_init_u64(&NvwalCtl->ring_full_waits, 0);
	pg_atomic_init_u64(&NvwalCtl->last_drain_time, 0);
	pg_atomic_init_u32(&NvwalCtl->unsafe, 0);
	NvwalCtl->own_since = PG_UINT64_MAX;
	NvwalCtl->drainer = INVALID_PROC_NUMBER;
	ConditionVariableInit(&NvwalCtl->awaited);
	NvwalConnectionsShmemInit();
	NvwalHintsShmemInit();

	/* During bootstrap there is no pg_control yet, and so no cluster to own a ring. */
	if (!IsBootstrapProcessingMode())
		settle_ownership();
}

static void
report_lost_memory(int elevel)
{
	if (!NvwalMayLead(XLOGDIR))
		ereport(WARNING, errmsg("this standby cannot be promoted until it has caught up"),
				errdetail(NVWAL_MUST_NOT_LEAD_DETAIL
						  "  It may lack the commits of its last nvwal_drain_interval."),
				errhint(NVWAL_MUST_NOT_LEAD_HINT));
	else if (claim.says.memory_gone)
		ereport(elevel, errmsg("memory ring \"%s\" has gone", claim.says.marker.ring_path),
				errdetail("Nothing is lost: all WAL that was sent or acknowledged is in pg_wal."));
}

/* For the startup process, before it reads any WAL.  Its messages reach the logging collector. */
void
NvwalStartup(void)
{
	const NvwalMedium *medium = &NvwalServerRing.medium;
	int elevel = IsPostmasterEnvironment ? LOG : NOTICE;

	if (IsPostmasterEnvironment)
		ereport(LOG, errmsg("this is nvwal %s", NVWAL_VERSION));
	report_lost_memory(elevel);
	if (!NvwalEnabled)
		return;

	ereport(elevel,
			errmsg("using ring \"%s\": %d MB, medium %s, insert mode %s", medium->path, nvwal_size,
				   NvwalMediumName(medium), nvwal_insert_mode_options[nvwal_insert_mode].name),
			medium->kind == NVWAL_MEDIUM_FILE
				? errdetail("The file is not on persistent memory, so each commit calls msync.")
				: 0);
	if (medium->kind == NVWAL_MEDIUM_EMULATED)
		ereport(WARNING, errmsg("ring \"%s\" is on emulated persistent memory", medium->path),
				errdetail("A power cut or reboot loses the ring, and with it the newest commits."),
				errhint("Use nvwal_emulate only for trials."));
	if (NvwalCtl->platform.persistence == NVWAL_PERSISTENCE_UNKNOWN)
		ereport(WARNING, errmsg(NVWAL_UNKNOWN_MESSAGE, medium->path, NvwalCtl->platform.reason),
				errhint(NVWAL_UNKNOWN_HINT));
	if (claim.shutdowns_unread)
		ereport(WARNING,
				errmsg("could not read the unsafe shutdown count of ring \"%s\"", medium->path),
				errdetail(
					"If the platform failed to save the ring, the newest commits may be missing."),
				errhint("Check the modules with \"ndctl list --dimms --health\"."));
	if (NvwalCtl->claiming)
		finish_claim();
	if (claim.recovered_from < claim.recovered_to)
		ereport(elevel,
				errmsg("drained WAL from %X/%X to %X/%X out of the ring",
					   LSN_FORMAT_ARGS(claim.recovered_from), LSN_FORMAT_ARGS(claim.recovered_to)));
}

bool
NvwalIsRingFile(const struct stat *st)
{
	struct stat ring;

	return NvwalEnabled && st->st_ino == NvwalServerRing.medium.id.inode &&
		fstat(NvwalServerRing.medium.fd, &ring) == 0 && st->st_dev == ring.st_dev;
}
