/*
 * rejoin.c
 *	  nvwalctl rejoin: make a stopped server a standby of a primary.
 *
 * Every check comes before the first change, and every change can be repeated.
 *
 *	  primary.c   the connection to the primary
 *	  fork.c	  where the two histories part, read through walview.c
 *	  catchup.c   the WAL between there and the slot
 *	  rewind.c	  pg_rewind, and keeping what it would overwrite
 *	  standby.c   the settings and the slots
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "common/logging.h"
#include "core/ring/files.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/rejoin/rejoin.h"
#include "tools/nvwalctl/steps.h"

/*
 * The ring is drained if the server could start with it, and given up if it is lost.
 * That costs nothing more: the primary sends again whatever of its WAL is to be kept.
 * Until it has, a server that was exposed must not lead, as if it had started by itself.
 */
typedef struct RingFate
{
	enum
	{
		RING_NOT_NEEDED,
		RING_TO_DRAIN,
		RING_LOST,
	} kind;
	Directory directory; /* with the ring that it was using */
	NvwalRing ring;		 /* for RING_TO_DRAIN: open, and not locked */
	NvwalShared shared;
	bool exposed;
	const char *next_path; /* of the ring that it will start with, or NULL */
} RingFate;

typedef struct Rejoin
{
	const Directory *directory;
	const ControlFileData *control;
	const Primary *primary;
	RingFate *ring;
	Fork fork;
	Standby standby;
	SimpleStringList slots_to_drop;
	const char *pg_rewind;
} Rejoin;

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

/* A start makes a memory ring's folder again, but only on a memory file system. */
static bool
check_next_place(const RingFate *fate, NvwalError *err)
{
	char *parent = pg_strdup(fate->next_path);
	NvwalMedium medium;

	if (ConfiguredForMemory(&fate->directory))
	{
		if (!NvwalMediumOpen(&medium, fate->next_path,
							 NVWAL_OPEN_MEMORY | NVWAL_OPEN_CREATE | NVWAL_OPEN_REHEARSE, err))
			return false;
		NvwalMediumClose(&medium);
		return true;
	}
	get_parent_directory(parent);
	return PathExists(fate->next_path) || access(parent, W_OK) == 0 ||
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "a ring could not be created in \"%s\": %m", parent);
}

static void
require_next_ring(RingFate *fate)
{
	NvwalError err;

	if (!NvwalIsRefusal(judge_path(fate, fate->next_path, false, &err)) &&
		check_next_place(fate, &err))
		return;
	NvwalHint(&err, "Name another place for this server's ring, with --nvwal-path.");
	Fail(&err);
}

/* --nvwal-path says where the ring is to be.  It may also be where the ring is now. */
static RingFate *
decide_ring_fate(const Directory *directory)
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
		if (fate.next_path != NULL &&
			(judgement.refused || !PathExists(fate.next_path) || ConfiguredForMemory(directory)))
			require_next_ring(&fate);
		return &fate;
	}

	verdict = judge_path(&fate, judgement.ring_path, true, &err);
	fate.kind = verdict == NVWAL_GO_DRAIN ? RING_TO_DRAIN : RING_LOST;
	fate.exposed = judgement.says.marker.exposed;
	if (fate.kind == RING_LOST)
		require_loss(verdict, &err, &judgement);

	/* The ring that is about to be drained, or made blank, will be free. */
	if (fate.next_path != NULL &&
		!((verdict == NVWAL_GO_DRAIN || verdict == NVWAL_REFUSE_DAMAGED) &&
		  NvwalSameDirectory(fate.next_path, judgement.ring_path)))
		require_next_ring(&fate);
	return &fate;
}

/* The marker has kept it from leading so far, so both files are durable before that goes. */
static void
give_up_ring(RingFate *fate)
{
	const char *wal_path = fate->directory.wal_path;
	NvwalError err;

	if (fate->exposed &&
		(!NvwalSetForgotten(wal_path, &err) || !NvwalForbidLeading(wal_path, &err)))
		Fail(&err);
	GiveUpRing(&fate->directory, &fate->ring);
}

/* Leave the directory with all its WAL in pg_wal, and no marker. */
static void
settle_ring(RingFate *fate, bool dry_run)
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
		give_up_ring(fate);
	if (fate->kind == RING_LOST)
		Say("%s up the ring, which is lost, with any WAL that was only there.",
			dry_run ? "Would give" : "Gave");
}

/* In the middle of a rewind, the configuration in a data directory is the primary's. */
static Directory *
find_directory(const Arguments *arguments)
{
	Directory *directory = pg_malloc0_object(Directory);

	if (!RewindIsUnfinished(arguments->directory))
		return OpenDirectory(arguments);
	directory->path = realpath(arguments->directory, NULL);
	Must(directory->path != NULL, "resolve path", arguments->directory);
	directory->wal_path = PathIn(directory->path, XLOGDIR);
	return directory;
}

/* pg_rewind inherits the lock, so it lasts for as long as either of us can write. */
static void
lock_directory(const Directory *directory)
{
	int fd = open(directory->path, O_RDONLY);

	Must(fd >= 0, "open directory", directory->path);
	if (!NvwalLockFile(fd) && errno == EWOULDBLOCK)
		Decline(psprintf("another command is at work in \"%s\"", directory->path), NULL,
				"Wait for it to end.");
}

static const ControlFileData *
read_control(const Directory *directory)
{
	ControlFileData *control = pg_malloc0_object(ControlFileData);
	NvwalError err;

	/* Judge() verifies it, before more than its system identifier is used. */
	if (NvwalReadFile(PathIn(directory->path, XLOG_CONTROL_FILE), control, sizeof(*control), 0,
					  &err) < 0)
		Fail(&err);
	return control;
}

static const Primary *
connect_for(const Arguments *arguments, const Directory *directory)
{
	return ConnectToPrimary(arguments->sources.head->val, directory->path, read_control(directory));
}

static void
resume_rewind(const Arguments *arguments, const Directory *directory)
{
	const char *pg_rewind = FindPgRewind(arguments->argv0);
	const Primary *primary = connect_for(arguments, directory);

	RequireSamePrimary(directory->path, primary);
	if (!arguments->dry_run)
		FinishRewind(directory->path, primary, pg_rewind);
	Say("%s the rewind that was cut short.", arguments->dry_run ? "Would finish" : "Finished");
	PQfinish(primary->connection);
}

/* Nobody would advance an old primary's slots, and they would hold its WAL for ever. */
static bool
loses_its_slots(const Rejoin *rejoin)
{
	return rejoin->fork.needs_rewind ||
		(rejoin->control->state != DB_SHUTDOWNED_IN_RECOVERY &&
		 rejoin->control->state != DB_IN_ARCHIVE_RECOVERY);
}

/* This changes nothing. */
static Rejoin
plan_rejoin(const Arguments *arguments, const Directory *directory)
{
	Rejoin rejoin = {.directory = directory, .control = read_control(directory)};

	if (!directory->config_complete)
		Fail(&directory->config_error);
	rejoin.ring = decide_ring_fate(directory);
	rejoin.primary = connect_for(arguments, directory);

	pg_log_info("comparing this server's WAL with the primary's");
	rejoin.fork =
		FindFork(directory, rejoin.control,
				 rejoin.ring->kind == RING_TO_DRAIN ? &rejoin.ring->ring : NULL, rejoin.primary);
	RequireWalToCatchUp(directory, &rejoin.fork);
	WarnOfUnarchivedWal(directory, &rejoin.fork);
	if (rejoin.fork.needs_rewind)
	{
		rejoin.pg_rewind = FindPgRewind(arguments->argv0);
		RequireMovableFiles(directory->path);
	}

	rejoin.standby = PlanStandby(arguments, directory, rejoin.primary);
	RequireUsableSlot(rejoin.primary, &rejoin.standby);
	if (loses_its_slots(&rejoin))
		rejoin.slots_to_drop = OwnSlots(directory);
	return rejoin;
}

static void
carry_out(Rejoin *rejoin)
{
	const Directory *directory = rejoin->directory;

	/* 1. The slot is first: it may yet be refused, and the primary is removing WAL. */
	XLogRecPtr slot_start = ReserveSlot(rejoin->primary, &rejoin->standby);

	/* 2. The signal is durable before the marker goes, so no primary starts here again. */
	SignalStandby(directory);
	settle_ring(rejoin->ring, false);
	rejoin->fork.own->ring = NULL;

	/* 3. The history becomes the primary's. */
	DropOwnSlots(directory, &rejoin->slots_to_drop);
	if (rejoin->fork.needs_rewind)
	{
		BeginRewind(directory, rejoin->control, &rejoin->fork, slot_start);
		FinishRewind(directory->path, rejoin->primary, rejoin->pg_rewind);
	}
	else
	{
		AdoptPrimaryHistory(directory, &rejoin->fork);
		SecureWalToCatchUp(directory, &rejoin->fork, slot_start, directory->wal_path);
	}

	/* 4. Only then may it stream. */
	WriteStandbySettings(directory, &rejoin->standby);
	AllowStart(directory->path);
}

static void
output_history(const Fork *fork, bool dry_run)
{
	uint64 own_bytes = fork->needs_rewind ? fork->end - fork->point : 0;

	OutputNumber("timeline", NewestTimeline(&fork->own->history));
	OutputLsn("end_of_wal", fork->end);
	OutputNumber("primary_timeline", NewestTimeline(&fork->theirs->history));
	OutputLsn("fork", fork->point);
	OutputBool("rewind", fork->needs_rewind);
	OutputNumber("given_up_bytes", own_bytes);
	OutputNumber("given_up_commits", fork->own_commits);
	if (fork->needs_rewind)
		Say("%s to %X/%X, giving up " UINT64_FORMAT " bytes of WAL, with " UINT64_FORMAT
			" commit%s, that the primary lacks.",
			dry_run ? "Would rewind" : "Rewound", LSN_FORMAT_ARGS(fork->point), own_bytes,
			fork->own_commits, fork->own_commits == 1 ? "" : "s");
	else
		Say("No rewind is needed: the WAL, which ends at %X/%X, is all in the primary's history.",
			LSN_FORMAT_ARGS(fork->end));
}

static void
output_standby(const Rejoin *rejoin, bool dry_run)
{
	bool may_lead = NvwalMayLead(rejoin->directory->wal_path) &&
		!(rejoin->ring->kind == RING_LOST && rejoin->ring->exposed);

	OutputBool("may_lead", may_lead);
	if (!may_lead)
		Say("It has lost its memory ring, and cannot be promoted until it has caught up.");
	OutputList("dropped_slots");
	for (SimpleStringListCell *slot = rejoin->slots_to_drop.head; slot; slot = slot->next)
	{
		OutputText(NULL, slot->val);
		Say("%s this server's own slot \"%s\".", dry_run ? "Would drop" : "Dropped", slot->val);
	}
	OutputClose();
	OutputText("application_name", rejoin->standby.name);
	OutputText("slot", rejoin->standby.slot);
	Say("It %s standby \"%s\" of %s, with slot \"%s\".%s", dry_run ? "would be" : "is now",
		rejoin->standby.name, rejoin->primary->name, rejoin->standby.slot,
		dry_run ? "" : "  Start it.");
}

int
RunRejoin(const Arguments *arguments)
{
	Directory *directory = find_directory(arguments);
	bool resumed;
	Rejoin rejoin;

	OutputBool("dry_run", arguments->dry_run);
	OutputText("directory", directory->path);
	RequireStopped(directory);
	PrepareToWrite(directory);
	lock_directory(directory);

	/* Once that is finished, the directory is that of any standby that is behind. */
	resumed = RewindIsUnfinished(directory->path);
	OutputBool("resumed", resumed);
	if (resumed)
	{
		resume_rewind(arguments, directory);
		if (arguments->dry_run)
			return NVWALCTL_OK;
		directory = OpenDirectory(arguments);
	}

	rejoin = plan_rejoin(arguments, directory);
	if (arguments->dry_run)
		settle_ring(rejoin.ring, true);
	else
		carry_out(&rejoin);
	output_history(&rejoin.fork, arguments->dry_run);
	output_standby(&rejoin, arguments->dry_run);

	/* Or the primary's log would tell of two connections that broke. */
	PQfinish(rejoin.standby.connection);
	PQfinish(rejoin.primary->connection);
	return NVWALCTL_OK;
}
