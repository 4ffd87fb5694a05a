/*
 * judge.c
 *	  Whether a directory can get its WAL from its ring.
 *
 * The rules are the server's own, in core/ring/rules.c.  Nothing is written.
 */
#include "postgres_fe.h"

#include <sys/stat.h>

#include "common/controldata_utils.h"
#include "core/ring/ownership.h"
#include "core/wal/intact.h"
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

/* The directory's claim to the ring at "ring_path", which may be NULL. */
NvwalClaim
ClaimOf(const Directory *directory, const char *ring_path)
{
	const ControlFileData *control = read_control_file(directory->path);
	NvwalSegments *segments = pg_malloc_object(NvwalSegments);

	*segments = NvwalPlainSegments(directory->wal_path, (int) control->xlog_seg_size);
	return (NvwalClaim){
		.data_directory = directory->path,
		.segments = segments,
		.control = control,
		.system_identifier = control->system_identifier,
		.ring_path = ring_path,
		.check_wal = NvwalCheckWal,
	};
}

/* A running server's WAL changes as we read it, and a monitor must not pay for that. */
bool
CheckWalUnlessHeld(const NvwalRing *ring, const NvwalSegments *segments, XLogRecPtr *intact_end,
				   NvwalError *err)
{
	return RingIsHeld(ring) || NvwalCheckWal(ring, segments, intact_end, err);
}

/* Could the ring hold this directory's commits, although the marker has gone? */
static bool
may_be_orphan(uint32 facts)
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
			claim.check_wal = CheckWalUnlessHeld;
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
