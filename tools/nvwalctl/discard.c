/*
 * discard.c
 *	  nvwalctl discard: the way on after a refusal that cannot be put right.
 *
 * It removes a directory's marker, so that the directory starts without its
 * ring, and makes a ring blank, so that any directory may use it.  The directory
 * then has forgotten (core/ring/marker.h), and leads only on a new timeline.  It also
 * lets a standby lead that a reboot has made forget.
 */
#include "postgres_fe.h"

#include "core/frontend/options.h"
#include "core/ring/header.h"
#include "core/ring/health.h"
#include "core/ring/marker.h"
#include "core/wal/intact.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"

/* A copy's marker leads to the original's ring, which may be locked, and may have a new token. */
static bool
belongs_elsewhere(NvwalRing *ring, const char *path, const Directory *directory)
{
	if (!NvwalPeekAt(ring, path) || !NvwalOwnedElsewhere(ring, directory->path))
		return false;
	Say("Ring \"%s\" belongs to directory \"%s\", and is left alone.", path,
		ring->shared->state.owner);
	return true;
}

/*
 * Open the ring and say what it holds.  Returns false if there is nothing to
 * discard.  If a marker led us here, only that marker's ring may go.
 */
static bool
examine_ring(NvwalRing *ring, const char *path, const NvwalMarker *marker)
{
	const NvwalState *state = &ring->shared->state;
	NvwalError err;
	bool found;

	if (!OpenRing(ring, path, 0, &err))
	{
		if (marker == NULL || err.errnum != ENOENT)
			Fail(&err);
		Say("Ring \"%s\" is missing.", path);
		return false;
	}
	if (!ReadRing(ring, &found, &err))
	{
		/* A newer format, or someone else's file, is not ours to give up. */
		if (err.kind != NVWAL_ERROR_DAMAGED && (found || marker == NULL))
			Fail(&err);
		Say(found ? "Ring \"%s\" is damaged, so what it holds is unknown."
				  : "\"%s\" cannot be read as a ring, and is left alone.",
			path);
		return found;
	}

	if (!found)
		Say("Ring \"%s\" is blank already.", path);
	else if (marker != NULL && memcmp(marker->token, state->token, NVWAL_TOKEN_SIZE) != 0)
		Say("Ring \"%s\" is not the one that this directory was using, and is left alone.", path);
	else
	{
		Say("Ring \"%s\" holds " UINT64_FORMAT " bytes of undrained WAL of directory \"%s\".", path,
			UndrainedBytes(ring), state->owner);
		return true;
	}
	return false;
}

/* What is there to give up? */
typedef struct Plan
{
	const Directory *directory; /* or NULL */
	const char *ring_path;		/* or NULL */
	bool remove_marker;
	bool blank_ring;
	bool forget;		/* the directory goes on without WAL that it may have had */
	bool may_corrupt;	/* no marker vouches that the directory is sound without the ring */
	bool memory;		/* the marker is a memory ring's */
	bool would_forbid;	/* its next start would forbid it to lead */
	bool allow_leading; /* it has been forbidden to, or would be */
} Plan;

static bool
was_in_use_by(const NvwalRing *ring, const Directory *directory)
{
	const NvwalState *state = &ring->shared->state;

	return RingIsLoaded(ring) && (state->flags & NVWAL_IN_USE) &&
		NvwalSameDirectory(state->owner, directory->path);
}

/* "any_ring" is to go whoever used it.  If it is NULL, only the marker's ring may. */
static Plan
plan_for_directory(const Directory *directory, const char *any_ring, NvwalRing *ring)
{
	Plan plan = {.directory = directory, .ring_path = any_ring};
	NvwalMarker marker;
	NvwalError err;
	bool readable;

	RequireStopped(directory);
	readable = NvwalMarkerRead(directory->wal_path, &marker, &plan.remove_marker, &err);
	if (!readable && err.kind != NVWAL_ERROR_DAMAGED)
		Fail(&err);
	plan.may_corrupt = plan.remove_marker && (!readable || marker.pages_may_lead);
	plan.memory = plan.remove_marker && readable && marker.memory;

	/* Such a directory starts by itself, and has forgotten nothing. */
	if (plan.memory && !marker.exposed && NvwalNothingAt(marker.ring_path) &&
		NvwalNothingAt(FindRing(directory)))
		plan.remove_marker = false;

	plan.would_forbid = plan.memory && marker.exposed && NvwalNothingAt(marker.ring_path) &&
		!NvwalNothingAt(psprintf("%s/standby.signal", directory->path));

	if (plan.ring_path != NULL)
		plan.blank_ring = examine_ring(ring, plan.ring_path, NULL);
	else if (plan.remove_marker && readable)
	{
		plan.ring_path = FindRing(directory);
		plan.blank_ring = !belongs_elsewhere(ring, plan.ring_path, directory) &&
			examine_ring(ring, plan.ring_path, &marker);
	}

	/* A restore in place, or someone's hand, may have taken the marker away. */
	plan.forget = plan.remove_marker || (plan.blank_ring && was_in_use_by(ring, directory));
	return plan;
}

static Plan
plan_for_ring(const char *path, NvwalRing *ring)
{
	return (Plan){.ring_path = path, .blank_ring = examine_ring(ring, path, NULL)};
}

void
WarnOfCorruption(void)
{
	Say("The data directory may be left corrupt, as after pg_resetwal: its marker is damaged,\n"
		"or is from a release that let data pages be newer than pg_wal.  Fail over or restore\n"
		"a backup instead; failing that, dump it and restore the dump into a new cluster.");
}

static void
output_plan(const Plan *plan, const NvwalRing *ring)
{
	bool known = plan->blank_ring && RingIsLoaded(ring);
	bool may_lose = plan->remove_marker || plan->allow_leading ||
		(plan->blank_ring && (!known || (ring->shared->state.flags & NVWAL_IN_USE)));

	OutputText("directory", plan->directory != NULL ? plan->directory->path : NULL);
	OutputText("ring_path", plan->ring_path);
	OutputBool("remove_marker", plan->remove_marker);
	OutputBool("blank_ring", plan->blank_ring);
	OutputBool("allow_leading", plan->allow_leading);
	if (known)
		OutputNumber("undrained_bytes", UndrainedBytes(ring));
	else
		OutputText("undrained_bytes", NULL);
	OutputBool("may_lose_commits", may_lose);
	OutputBool("may_corrupt", plan->may_corrupt);

	if (plan->directory != NULL)
		Say("Data directory \"%s\" %s.", plan->directory->path,
			plan->remove_marker ? "was not shut down cleanly, and needs its ring"
								: "needs no ring");
	if (plan->allow_leading)
		Say("It has lost a memory ring, and must not lead until it has caught up.  This lets it.");
	if (plan->allow_leading || (plan->remove_marker && plan->memory && !plan->blank_ring))
		Say("If it leads, the commits with synchronous_commit = remote_write of its last\n"
			"nvwal_drain_interval may be lost.  A server that kept its memory has them: let that\n"
			"one lead, or fetch them with \"nvwalctl refill\".");
	if (plan->allow_leading ? plan->blank_ring : may_lose && (plan->blank_ring || !plan->memory))
		Say("Commits that are only in the ring will be lost.  \"nvwalctl drain\" saves them from a\n"
			"ring that can be read, and \"nvwalctl refill\" fetches them from a replica.");
	if (plan->may_corrupt)
		WarnOfCorruption();
	else if (plan->forget)
		Say("The server will go on from pg_wal: a primary on a new timeline, a standby by\n"
			"streaming what it lacks.");
}

/*
 * 1. The directory learns that it has forgotten, before anything lets it start.
 * 2. The ring is made blank.
 * 3. The marker goes: while it is there, running this again works.
 * 4. Leave to lead comes last, so that a run that is cut short grants none.
 */
static void
carry_out(const Plan *plan, const NvwalRing *ring)
{
	NvwalError err;

	if (plan->forget || plan->allow_leading)
		PrepareToWrite(plan->directory);
	if ((plan->forget && !NvwalSetForgotten(plan->directory->wal_path, &err)) ||
		(plan->blank_ring && !NvwalRingDiscard(ring, &err)) ||
		(plan->remove_marker && !NvwalMarkerRemove(plan->directory->wal_path, &err)) ||
		(plan->allow_leading && !NvwalAllowLeading(plan->directory->wal_path, &err)))
		Fail(&err);
}

/*
 * Do as "discard -D --force" does, for a command that has made up for the loss.
 * Here --nvwal-path only says where to look: someone else's ring is left alone.
 * Whether the server may lead is for the caller to settle.
 */
void
GiveUpRing(const Directory *directory, NvwalRing *ring)
{
	Plan plan = plan_for_directory(directory, NULL, ring);

	carry_out(&plan, ring);
}

/* Of damaged WAL, only what follows the damage need be lost. */
static void
keep_intact_wal(const Directory *directory, NvwalRing *ring, const char *path)
{
	NvwalSegments files = NvwalPlainSegments(directory->wal_path, 0);
	XLogRecPtr intact_end;
	NvwalClaim claim;
	NvwalError ignored;

	/* Any other ring can be discarded without a sound pg_control. */
	if (!NvwalCheckUndrainedBlocks(ring, &ignored) ||
		NvwalCheckWal(ring, &files, &intact_end, &ignored))
		return;
	claim = ClaimOf(directory, path);
	if (!NvwalExamineDirectory(&claim, &ignored) ||
		NvwalJudgeRing(ring, &claim, NVWAL_OPEN_VOLATILE, &ignored) != NVWAL_REFUSE_DAMAGED ||
		XLogRecPtrIsInvalid(claim.intact_end))
		return;
	PrepareToWrite(directory);
	DrainIntactWal(directory, ring, *claim.segments, claim.intact_end);
	Say("Kept the valid WAL, up to %X/%X.", LSN_FORMAT_ARGS(claim.intact_end));
}

int
RunDiscard(const Arguments *arguments)
{
	NvwalRing *ring = NewRing();
	const Directory *directory = arguments->directory != NULL ? OpenDirectory(arguments) : NULL;
	Plan plan = directory != NULL
		? plan_for_directory(directory, directory->given_ring, ring)
		: plan_for_ring(NvwalResolvePath(arguments->ring_path, "."), ring);
	NvwalError err;

	plan.allow_leading =
		plan.would_forbid || (directory != NULL && !NvwalMayLead(directory->wal_path));
	OutputBool("dry_run", arguments->dry_run);
	output_plan(&plan, ring);
	if (arguments->dry_run || (!plan.remove_marker && !plan.blank_ring && !plan.allow_leading))
		return NVWALCTL_OK;
	if (!arguments->force)
	{
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "nothing was discarded");
		NvwalHint(&err, "If you accept that, run this again with --force.");
		Fail(&err);
	}

	if (plan.remove_marker && plan.blank_ring && RingIsLoaded(ring))
		keep_intact_wal(directory, ring, plan.ring_path);
	carry_out(&plan, ring);
	Say("Discarded.");
	return NVWALCTL_OK;
}
