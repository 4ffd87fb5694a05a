/*
 * startup.c
 *	  Claiming the ring when the server starts.
 *
 * The postmaster claims the ring as it creates shared memory, and again after
 * each crash, so its children inherit the mapping and the lock.  The claim
 * drains the ring: recovery then finds all the WAL in files, as it expects.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "common/controldata_utils.h"
#include "core/ring/trouble.h"
#include "core/server/connections.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

bool NvwalEnabled = false;
bool NvwalDirect = false;
NvwalRing NvwalServerRing;
NvwalCtlData *NvwalCtl = NULL;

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

static void
begin_using_ring(const NvwalClaim *claim)
{
	NvwalMediumAskForHugePages(&NvwalServerRing.medium);
	NvwalClearTrouble(&NvwalServerRing);

	NvwalCtl->backup_label = claim->says.backup_label;
	NvwalCtl->recovered_from = claim->recovered_from;
	NvwalCtl->recovered_to = claim->recovered_to;
	NvwalCtl->shutdowns_unread = claim->shutdowns_unread;
	NvwalCtl->high_water = NvwalCtl->ring.state.high_water;

	if (!NvwalEnabled)
		on_proc_exit(detach_at_exit, 0);
	NvwalEnabled = true;
	NvwalDirect = nvwal_insert_mode == NVWAL_INSERT_DIRECT;
}

/* Exits if the data directory and the configured ring do not go together. */
static void
settle_ownership(void)
{
	bool crc_ok; /* LocalProcessControlFile() has checked it */
	ControlFileData *control = get_controlfile(DataDir, &crc_ok);
	NvwalSegments segments = NvwalStartupSegments();
	char *ring_path = nvwal_path[0] != '\0' ? make_absolute_path(nvwal_path) : NULL;
	NvwalClaim claim = {
		.data_directory = DataDir,
		.control = control,
		.system_identifier = control->system_identifier,
		.segments = &segments,
		.ring_path = ring_path,
		.capacity = nvwal_size * NVWAL_MB,
		.emulate = nvwal_emulate,
	};
	NvwalError err;

	NvwalServerRing.shared = &NvwalCtl->ring;
	NvwalCloseChangedRing();
	if (!NvwalClaimRing(&NvwalServerRing, &claim, &err))
		NvwalReport(FATAL, &err);
	if (ring_path != NULL)
		begin_using_ring(&claim);

	free(ring_path);
	pfree(control);
}

void
NvwalShmemInit(void)
{
	bool found;

	NvwalCtl = ShmemInitStruct("nvwal", sizeof(NvwalCtlData), &found);
	memset(NvwalCtl, 0, sizeof(NvwalCtlData));
	pg_atomic_init_u64(&NvwalCtl->ring_full_waits, 0);
	pg_atomic_init_u64(&NvwalCtl->last_drain_time, 0);
	pg_atomic_init_u32(&NvwalCtl->missing, false);
	NvwalCtl->own_since = PG_UINT64_MAX;
	NvwalCtl->drainer = INVALID_PROC_NUMBER;
	NvwalConnectionsShmemInit();
	NvwalHintsShmemInit();

	/* During bootstrap there is no pg_control yet, and so no cluster to own a ring. */
	if (!IsBootstrapProcessingMode())
		settle_ownership();
}

/* Called by the startup process, whose messages reach the logging collector. */
void
NvwalLogStartup(void)
{
	const NvwalMedium *medium = &NvwalServerRing.medium;
	int elevel = IsPostmasterEnvironment ? LOG : NOTICE;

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
				errdetail("A power cut or reboot can lose commits and corrupt the cluster."),
				errhint("Use nvwal_emulate only for trials."));
	if (NvwalCtl->shutdowns_unread)
		ereport(WARNING,
				errmsg("could not read the unsafe shutdown count of ring \"%s\"", medium->path),
				errdetail(
					"If the platform failed to save the ring, the newest commits may be missing."),
				errhint("Check the modules with \"ndctl list --dimms --health\"."));
	if (NvwalCtl->recovered_from < NvwalCtl->recovered_to)
		ereport(elevel,
				errmsg("drained WAL from %X/%X to %X/%X out of the ring",
					   LSN_FORMAT_ARGS(NvwalCtl->recovered_from),
					   LSN_FORMAT_ARGS(NvwalCtl->recovered_to)));
}

bool
NvwalIsRingFile(const struct stat *st)
{
	struct stat ring;

	return NvwalEnabled && st->st_ino == NvwalServerRing.medium.id.inode &&
		fstat(NvwalServerRing.medium.fd, &ring) == 0 && st->st_dev == ring.st_dev;
}
