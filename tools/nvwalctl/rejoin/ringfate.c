/*
 * ringfate.c
 *	  What becomes of the ring of a server that rejoins.
 *
 * It is drained if the server could start with it, and given up if it is lost.  That
 * costs nothing more: the primary sends again whatever of its WAL is to be kept.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "tools/nvwalctl/discard.h"
#include "tools/nvwalctl/drain.h"
#include "tools/nvwalctl/judge.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/rejoin/ringfate.h"
#include "tools/nvwalctl/rejoin/steps.h"

/* What the server would say to the ring at "path": now, or once it needs no other. */
static NvwalVerdict
judge_path(RingFate *fate, const char *path, bool now, NvwalError *err)
{
	NvwalClaim claim = ClaimOf(&fate->directory, path);
	NvwalShared shared;
	NvwalRing ring = {.shared = &shared, .medium.fd = -1};
	NvwalVerdict verdict;

	if (now && !NvwalExamineDirectory(&claim, err))
		Fail(err);
	verdict = NvwalJudgeRing(&ring, &claim, NVWAL_OPEN_VOLATILE, err);
	NvwalMediumClose(&ring.medium);
	return verdict;
}

/* A ring that is in use, is forbidden to us, or has WAL that could be saved, is not lost. */
static void
require_loss(NvwalVerdict verdict, const NvwalError *refusal, const Judgement *judgement)
{
	if (verdict != NVWAL_REFUSE_MISSING && verdict != NVWAL_REFUSE_DAMAGED &&
		verdict != NVWAL_REFUSE_WRONG_RING && verdict != NVWAL_REFUSE_COPY)
		Fail(refusal);
	if (judgement->says.marker.pages_may_lead)
		Decline("this server cannot do without its ring",
				psprintf("It was last run by a release that let data pages be newer than pg_wal, "
						 "which a rewind cannot see, and %s.",
						 refusal->message),
				"Attach the ring, or name it with --nvwal-path." OR_REBUILD_HINT);
}

static void
require_next_ring(RingFate *fate)
{
	char *parent = pg_strdup(fate->next_path);
	NvwalError err;

	get_parent_directory(parent);
	if (!NvwalIsRefusal(judge_path(fate, fate->next_path, false, &err)))
	{
		if (PathExists(fate->next_path) || access(parent, W_OK) == 0)
			return;
		NvwalFail(&err, NVWAL_ERROR_SYSTEM, "a ring could not be created in \"%s\": %m", parent);
	}
	NvwalHint(&err, "Name another place for this server's ring, with --nvwal-path.");
	Fail(&err);
}

/* --nvwal-path says where the ring is to be.  It may also be where the ring is now. */
RingFate *
DecideRingFate(const Directory *directory)
{
	static RingFate fate;
	Judgement judgement;
	NvwalVerdict verdict;
	NvwalError err;

	fate = (RingFate){.directory = *directory, .next_path = ConfiguredRing(directory)};
	fate.ring = (NvwalRing){.shared = &fate.shared, .medium.fd = -1};
	judgement = Judge(&fate.directory, &fate.ring, NVWAL_OPEN_PEEK);
	if (judgement.says.needs_ring && judgement.refused && directory->given_ring != NULL)
	{
		fate.directory.given_ring = NULL;
		judgement = Judge(&fate.directory, &fate.ring, NVWAL_OPEN_PEEK);
	}

	if (!judgement.says.needs_ring)
	{
		if (!judgement.self_contained)
			Fail(&judgement.refusal);
		if (fate.next_path != NULL && (judgement.refused || !PathExists(fate.next_path)))
			require_next_ring(&fate);
		return &fate;
	}

	verdict = judge_path(&fate, judgement.ring_path, true, &err);
	fate.kind = verdict == NVWAL_GO_DRAIN ? RING_TO_DRAIN : RING_LOST;
	if (fate.kind == RING_LOST)
		require_loss(verdict, &err, &judgement);

	/* The ring that is about to be drained, or made blank, will be free. */
	if (fate.next_path != NULL &&
		!((verdict == NVWAL_GO_DRAIN || verdict == NVWAL_REFUSE_DAMAGED) &&
		  NvwalSameDirectory(fate.next_path, judgement.ring_path)))
		require_next_ring(&fate);
	return &fate;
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
