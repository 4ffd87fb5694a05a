/*
 * discard.c
 *	  nvwalctl discard: the way on after a refusal that cannot be put right.
 *
 * It removes a directory's marker, so that the directory starts without its
 * ring, and makes a ring blank, so that any directory may use it.
 */
#include "postgres_fe.h"

#include "core/frontend/options.h"
#include "core/ring/header.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"

/* A copy of a directory has the same marker as the original, which may be running. */
static bool
belongs_elsewhere(NvwalRing *ring, const char *path, const NvwalMarker *marker,
				  const Directory *directory)
{
	if (!PeekRingAt(ring, path, marker) || !NvwalOwnedElsewhere(ring, directory->path))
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
} Plan;

static Plan
plan_for_directory(const Directory *directory, NvwalRing *ring)
{
	Plan plan = {.directory = directory, .ring_path = directory->given_ring};
	NvwalMarker marker;
	NvwalError err;
	bool readable;

	RequireStopped(directory);
	readable = NvwalMarkerRead(directory->wal_path, &marker, &plan.remove_marker, &err);
	if (!readable && err.kind != NVWAL_ERROR_DAMAGED)
		Fail(&err);
	Say("Data directory \"%s\" %s.", directory->path,
		plan.remove_marker ? "was not shut down cleanly, and needs its ring" : "needs no ring");

	if (plan.ring_path != NULL)
		plan.blank_ring = examine_ring(ring, plan.ring_path, NULL);
	else if (plan.remove_marker && readable)
	{
		plan.ring_path = FindRing(directory);
		plan.blank_ring = !belongs_elsewhere(ring, plan.ring_path, &marker, directory) &&
			examine_ring(ring, plan.ring_path, &marker);
	}
	return plan;
}

static Plan
plan_for_ring(const char *path, NvwalRing *ring)
{
	return (Plan){.ring_path = path, .blank_ring = examine_ring(ring, path, NULL)};
}

static void
output_plan(const Plan *plan, const NvwalRing *ring)
{
	bool known = plan->blank_ring && RingIsLoaded(ring);
	bool may_lose = plan->remove_marker ||
		(plan->blank_ring && (!known || (ring->shared->state.flags & NVWAL_IN_USE)));

	OutputText("directory", plan->directory != NULL ? plan->directory->path : NULL);
	OutputText("ring_path", plan->ring_path);
	OutputBool("remove_marker", plan->remove_marker);
	OutputBool("blank_ring", plan->blank_ring);
	if (known)
		OutputNumber("undrained_bytes", UndrainedBytes(ring));
	else
		OutputText("undrained_bytes", NULL);
	OutputBool("may_lose_commits", may_lose);

	if (may_lose)
		Say("Commits that are only in the ring will be lost.  The data directory that was\n"
			"using it may be left corrupt, as after pg_resetwal, because its pages can be\n"
			"newer than its pg_wal.  If it is still needed, fail over or restore a backup\n"
			"instead; failing that, dump it and restore the dump into a new cluster.");
}

int
RunDiscard(const Arguments *arguments)
{
	NvwalRing *ring = NewRing();
	Plan plan = arguments->directory != NULL
		? plan_for_directory(OpenDirectory(arguments), ring)
		: plan_for_ring(NvwalResolvePath(arguments->ring_path, "."), ring);
	NvwalError err;

	OutputBool("dry_run", arguments->dry_run);
	output_plan(&plan, ring);
	if (arguments->dry_run || (!plan.remove_marker && !plan.blank_ring))
		return NVWALCTL_OK;
	if (!arguments->force)
	{
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "nothing was discarded");
		NvwalHint(&err, "If you accept that, run this again with --force.");
		Fail(&err);
	}

	/* The ring goes first: while the marker is there, running this again works. */
	if ((plan.blank_ring && !NvwalRingDiscard(ring, &err)) ||
		(plan.remove_marker && !NvwalMarkerRemove(plan.directory->wal_path, &err)))
		Fail(&err);
	Say("Discarded.");
	return NVWALCTL_OK;
}
