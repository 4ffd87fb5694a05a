/*
 * judge.c
 *	  What a server would make of a directory and its ring, if it started now.
 *
 * The rules are the server's own, in core/ring/ownership.c.  Nothing is written.
 */
#include "postgres_fe.h"

#include <sys/stat.h>

#include "common/controldata_utils.h"
#include "tools/nvwalctl/judge.h"
#include "tools/nvwalctl/output.h"

static const ControlFileData *
read_control_file(const char *data_directory)
{
	char *path = psprintf("%s/global/pg_control", data_directory);
	const ControlFileData *control = NULL;
	bool intact = false;
	struct stat st;
	NvwalError err;

	/* get_controlfile() would exit in its own way on a short file. */
	if (stat(path, &st) == 0 && st.st_size >= (off_t) sizeof(ControlFileData))
		control = get_controlfile(data_directory, &intact);
	if (intact && control->pg_control_version == PG_CONTROL_VERSION)
		return control;
	NvwalFail(&err, NVWAL_ERROR_DAMAGED, "\"%s\" is damaged, or is not from PostgreSQL %s", path,
			  PG_MAJORVERSION);
	NvwalHint(&err,
			  "To save a ring's WAL without its directory, run \"nvwalctl drain\" with "
			  "--nvwal-path and --output.");
	Fail(&err);
}

/* A pg_wal that is not mounted has no marker either. */
static void
require_wal_directory(const Directory *directory)
{
	int contents = pg_check_dir(directory->wal_path);
	NvwalError err;

	/* 1 to 3 are empty but for dot files and "lost+found". */
	if (contents == 4)
		return;
	if (contents < 0)
		NvwalFail(&err, NVWAL_ERROR_SYSTEM, "could not open directory \"%s\": %m",
				  directory->wal_path);
	else
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "directory \"%s\" is missing or empty",
				  directory->wal_path);
	NvwalHint(&err, "Check that its file system is mounted.");
	Fail(&err);
}

static bool
check_own_ring(NvwalRing *ring, const NvwalClaim *claim, const NvwalMarker *marker, int open_flags,
			   NvwalError *err)
{
	if (OpenRing(ring, claim->ring_path, open_flags, err))
		return NvwalCheckResumption(ring, claim, marker, err);
	return err->errnum == ENOENT ? NvwalRingIsMissing(claim, marker, err) : false;
}

/* The directory has no marker, so the ring is only looked at: it may be anyone's. */
static bool
check_other_ring(NvwalRing *ring, const NvwalClaim *claim, bool restored, NvwalError *err)
{
	bool reuse;

	if (claim->ring_path == NULL)
		return true;
	if (!OpenRing(ring, claim->ring_path, NVWAL_OPEN_PEEK, err))
		return err->errnum == ENOENT;
	return NvwalCheckTakeover(ring, claim, restored, &reuse, err);
}

/* Could the ring hold this directory's commits, although the marker has gone? */
static bool
may_be_orphan(const NvwalRing *ring, const NvwalClaim *claim)
{
	const NvwalState *state = &ring->shared->state;

	return RingIsLoaded(ring) && (state->flags & NVWAL_IN_USE) &&
		state->system_identifier == claim->control->system_identifier &&
		!NvwalOwnedElsewhere(ring, claim->data_directory);
}

/* This leaves the ring open, with "open_flags" if the directory needs it. */
Judgement
Judge(const Directory *directory, NvwalRing *ring, int open_flags)
{
	const ControlFileData *control = read_control_file(directory->path);
	Judgement result = {
		.segments = NvwalPlainSegments(directory->wal_path, (int) control->xlog_seg_size),
		.ring_path = FindRing(directory),
	};
	NvwalClaim claim = {
		.data_directory = directory->path,
		.control = control,
		.segments = &result.segments,
		.ring_path = result.ring_path,
	};
	NvwalError *err = &result.refusal;

	require_wal_directory(directory);
	if (!NvwalExamineDirectory(&claim, &result.says, err))
		result.refused = true;
	else if (result.says.needs_ring)
	{
		/* A server that is starting may have made the marker since FindRing(). */
		if (claim.ring_path == NULL)
			claim.ring_path = result.ring_path = pg_strdup(result.says.marker.ring_path);
		result.refused = !check_own_ring(ring, &claim, &result.says.marker, open_flags, err);
	}
	else
	{
		result.refused = !check_other_ring(ring, &claim, result.says.restored, err);
		result.self_contained = !(result.refused && may_be_orphan(ring, &claim));
	}
	return result;
}
