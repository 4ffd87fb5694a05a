/*
 * judge.c
 *	  Whether a directory can get its WAL from its ring.
 *
 * The rules are the server's own, in core/ring/rules.c.  Nothing is written.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "common/controldata_utils.h"
#include "core/ring/ownership.h"
#include "core/wal/intact.h"
#include "tools/nvwalctl/directory.h"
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

/* The directory's claim to the ring at "ring_path", which may be NULL. */
NvwalClaim
ClaimOf(const Directory *directory, const char *ring_path)
{
	const ControlFileData *control = read_control_file(directory->path);
	NvwalSegments *segments = palloc_object(NvwalSegments);

	*segments = NvwalPlainSegments(directory->wal_path, (int) control->xlog_seg_size);
	return (NvwalClaim){
		.data_directory = directory->path,
		.segments = segments,
		.control = control,
		.system_identifier = control->system_identifier,
		.ring_path = ring_path,
		.config_file = directory->config_file,
		.check_wal = NvwalCheckWal,
	};
}

/* A running server's WAL changes as we read it, and a monitor must not pay for that. */
static bool
check_wal_unless_held(const NvwalRing *ring, const NvwalSegments *segments, XLogRecPtr *intact_end,
					  NvwalError *err)
{
	return RingIsHeld(ring) || NvwalCheckWal(ring, segments, intact_end, err);
}

/* Could the ring hold this directory's commits, although the marker has gone? */
static bool
may_be_orphan(NvwalFacts facts)
{
	return (facts & NVWAL_FACT_IN_USE) &&
		!(facts & (NVWAL_FACT_OTHER_CLUSTER | NVWAL_FACT_OWNER_EXISTS));
}

/* As Judge(), but an empty pg_wal is only noted. */
Judgement
Appraise(const Directory *directory, NvwalRing *ring, int open_flags)
{
	NvwalClaim claim = ClaimOf(directory, FindRing(directory));
	Judgement result = {.segments = *claim.segments, .refused = true};

	NvwalMediumClose(&ring->medium);
	ring->capacity = 0;
	if (NvwalExamineDirectory(&claim, &result.refusal))
	{
		/* Without a marker of its own, the ring is only looked at: it may be anyone's. */
		if (!claim.says.needs_ring)
		{
			claim.ring_path = ConfiguredRing(directory);
			open_flags = NVWAL_OPEN_PEEK;
		}
		if (open_flags & NVWAL_OPEN_PEEK)
			claim.check_wal = check_wal_unless_held;
		result.refused = NvwalIsRefusal(
			NvwalJudgeRing(ring, &claim, open_flags | NVWAL_OPEN_VOLATILE, &result.refusal));
		result.self_contained = !claim.says.needs_ring && !(claim.facts & NVWAL_FACT_WAL_EMPTY) &&
			!(result.refused && may_be_orphan(claim.facts));
	}
	result.no_wal = (claim.facts & NVWAL_FACT_WAL_EMPTY) != 0;
	result.says = claim.says;
	result.ring_path = claim.ring_path;
	return result;
}

/* A pg_wal that is not mounted has no marker either, so nothing can be said about it. */
void
RequireWal(const Directory *directory, const Judgement *judgement)
{
	NvwalClaim claim = {.data_directory = directory->path};
	NvwalError err;

	if (judgement->no_wal && !NvwalWordRefusal(NVWAL_REFUSE_NO_WAL, NULL, &claim, &err))
		Fail(&err);
}

/* This leaves the ring open, with "open_flags" if the directory needs it. */
Judgement
Judge(const Directory *directory, NvwalRing *ring, int open_flags)
{
	Judgement result = Appraise(directory, ring, open_flags);

	RequireWal(directory, &result);
	return result;
}

/*
 * The ring's lock is better evidence than postmaster.pid.  It shows backends that
 * outlive their postmaster and a server in another container, and is not fooled
 * by a process ID that has been reused.
 */
static bool
is_running(const Directory *directory, const NvwalRing *ring, const Judgement *judgement)
{
	if (judgement->says.needs_ring && !judgement->refused)
		return RingIsHeld(ring);
	return RunningServer(directory) != 0;
}

/* What is closed to this user may well be open to the server's. */
void
RequireAccess(const Directory *directory, Judgement *judgement)
{
	if (!judgement->refused || judgement->refusal.errnum != EACCES || WeOwn(directory))
		return;
	NvwalHint(&judgement->refusal, "Run this as the user who owns \"%s\".", directory->path);
	Fail(&judgement->refusal);
}

/* As Appraise(), with no lock, for a server that may be running. */
Judgement
Observe(const Directory *directory, NvwalRing *ring, bool *runs)
{
	for (int attempt = 1;; attempt++)
	{
		Judgement judgement = Appraise(directory, ring, NVWAL_OPEN_PEEK);

		RequireAccess(directory, &judgement);
		*runs = is_running(directory, ring, &judgement);
		if (!*runs || !judgement.refused || attempt == JUDGE_ATTEMPTS)
			return judgement;
		pg_usleep(JUDGE_RETRY_USEC);
	}
}
