/*
 * ringfate.c
 *	  What becomes of the ring of a server that rejoins.
 *
 * It is drained if the server could start with it, and otherwise given up.  That
 * costs nothing more: the primary sends again whatever of its WAL is to be kept.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "core/frontend/options.h"
#include "tools/nvwalctl/discard.h"
#include "tools/nvwalctl/drain.h"
#include "tools/nvwalctl/judge.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/rejoin/ringfate.h"
#include "tools/nvwalctl/rejoin/steps.h"

static const char *
next_ring_path(const Directory *directory)
{
	const char *setting = ConfigValue(&directory->config, "nvwal_path");

	if (directory->given_ring != NULL)
		return directory->given_ring;
	return setting[0] != '\0' ? NvwalResolvePath(setting, directory->path) : NULL;
}

/* A ring that we may not open, or that is of a newer format, is not lost. */
static void
require_loss(RingFate *fate, const Judgement *judgement, const NvwalMarker *marker)
{
	const NvwalError *refusal = &judgement->refusal;
	NvwalError err;
	bool found = false;

	if (OpenRing(&fate->ring, judgement->ring_path, NVWAL_OPEN_PEEK, &err)
			? !ReadRing(&fate->ring, &found, &err) && found && err.kind != NVWAL_ERROR_DAMAGED
			: err.errnum != ENOENT)
		Fail(&err);
	if (marker->pages_may_lead)
		Decline(psprintf("\"%s\" cannot do without its ring", fate->directory.path),
				psprintf("It was last run by a release that let data pages be newer than pg_wal, "
						 "which a rewind cannot see, and %s.",
						 refusal->message),
				"Attach the ring, or name it with --nvwal-path." OR_REBUILD_HINT);
}

/* Would the server be let into that place, once the directory needs no ring? */
static void
require_next_ring(const RingFate *fate, const ControlFileData *control)
{
	NvwalSegments segments =
		NvwalPlainSegments(fate->directory.wal_path, (int) control->xlog_seg_size);
	NvwalClaim claim = {fate->directory.path, control, &segments, fate->next_path};
	NvwalShared shared;
	NvwalRing ring = {.shared = &shared, .medium.fd = -1};
	char *parent = pg_strdup(fate->next_path);
	NvwalError err;
	bool reuse;

	get_parent_directory(parent);
	if (OpenRing(&ring, fate->next_path, NVWAL_OPEN_PEEK, &err)
			? NvwalCheckTakeover(&ring, &claim, false, &reuse, &err)
			: err.errnum == ENOENT && access(parent, W_OK) == 0)
	{
		NvwalMediumClose(&ring.medium);
		return;
	}
	NvwalHint(&err, "Name another place for this server's ring, with --nvwal-path.");
	Fail(&err);
}

/* Is the next ring the one that is about to be drained, or made blank? */
static bool
keeps_its_ring(RingFate *fate, const Judgement *judgement, const NvwalMarker *marker)
{
	if (fate->kind == RING_NOT_NEEDED)
		return !judgement->refused && fate->ring.medium.fd >= 0;
	if (!NvwalSameDirectory(fate->next_path, judgement->ring_path))
		return false;
	return fate->kind == RING_TO_DRAIN || judgement->refusal.kind == NVWAL_ERROR_DAMAGED ||
		(PeekRingAt(&fate->ring, fate->next_path, marker) &&
		 !NvwalOwnedElsewhere(&fate->ring, fate->directory.path));
}

/* --nvwal-path says where the ring is to be.  It may also be where the ring is now. */
RingFate *
DecideRingFate(const Directory *directory, const ControlFileData *control)
{
	static RingFate only;
	RingFate *fate = &only;
	Judgement judgement;
	NvwalMarker marker;
	NvwalError err;
	bool marked;

	*fate = (RingFate){.directory = *directory, .next_path = next_ring_path(directory)};
	fate->ring = (NvwalRing){.shared = &fate->shared, .medium.fd = -1};
	if (!NvwalMarkerRead(directory->wal_path, &marker, &marked, &err))
		Fail(&err);
	if (marked && directory->given_ring != NULL &&
		!PeekRingAt(&fate->ring, directory->given_ring, &marker))
		fate->directory.given_ring = NULL;

	judgement = Judge(&fate->directory, &fate->ring, NVWAL_OPEN_PEEK);
	if (judgement.says.needs_ring)
		fate->kind = judgement.refused ? RING_LOST : RING_TO_DRAIN;
	else if (!judgement.self_contained)
		Fail(&judgement.refusal);

	if (fate->kind == RING_LOST)
		require_loss(fate, &judgement, &marker);
	if (fate->kind == RING_TO_DRAIN && RingIsHeld(&fate->ring))
		Decline(psprintf("ring \"%s\" is in use by another process", judgement.ring_path), NULL,
				"Stop every process of this server first.");
	if (fate->next_path != NULL && !keeps_its_ring(fate, &judgement, &marker))
		require_next_ring(fate, control);
	return fate;
}

/* Leave the directory with all its WAL in pg_wal, and no marker. */
void
SettleRing(RingFate *fate, bool dry_run)
{
	static const char *const names[] = {"not_needed", "drained", "lost"};

	OutputText("ring", names[fate->kind]);
	OutputText("ring_path", fate->next_path);
	if (fate->kind == RING_TO_DRAIN)
	{
		OutputObject("drain");
		DrainDirectory(&fate->directory, dry_run);
		OutputClose();
		return;
	}

	OutputText("drain", NULL);
	if (fate->kind == RING_LOST && !dry_run)
		GiveUpRing(&fate->directory, &fate->ring);
	if (fate->kind == RING_LOST)
		Say("%s up the ring, which is lost, with any WAL that was only there.",
			dry_run ? "Would give" : "Gave");
}
