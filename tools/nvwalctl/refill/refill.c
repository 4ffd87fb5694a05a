/*
 * refill.c
 *	  nvwalctl refill: fetch the WAL that a stopped server lacks.
 *
 *	  source.c	reads records from a folder (folder.c) or a server (server.c)
 *	  survey.c	compares the sources with the directory, and finds what they add
 *	  proof.c	says whether that must include every acknowledged commit
 *	  fill.c	writes it
 *
 * Every refusal comes before the first write.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "common/controldata_utils.h"
#include "core/frontend/options.h"
#include "core/ring/marker.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/refill/survey.h"

typedef enum RingState
{
	RING_NOT_NEEDED,
	RING_SOUND,
	RING_LOST,
} RingState;

static const char *const ring_state_names[] = {"not_needed", "sound", "lost"};

typedef struct Refill
{
	const Arguments *arguments;
	const Directory *directory;
	NvwalRing *ring;
	Judgement judgement;
	RingState ring_state;
	bool must_not_lead;	 /* it has lost a memory ring before, and has gone on as a standby */
	XLogRecPtr ring_end; /* of a ring that is intact, but does not fit pg_wal; else invalid */

	/* Both invalid, unless the ring is lost only in that its WAL is damaged */
	XLogRecPtr intact_end;
	XLogRecPtr damaged_end;

	Survey survey;
} Refill;

/*
 * A start would be refused over the ring.  Return only if it is gone or cannot be
 * trusted, and not if it is in use, is forbidden to us or is another directory's.
 */
static void
require_ring_lost(Refill *refill)
{
	NvwalClaim claim = ClaimOf(refill->directory, refill->judgement.ring_path);
	NvwalRing *ring = refill->ring;
	NvwalError ignored;

	NvwalMediumClose(&ring->medium);
	if (!NvwalExamineDirectory(&claim, &ignored) || claim.says.ring_elsewhere)
		Fail(&refill->judgement.refusal);

	switch (NvwalJudgeRing(ring, &claim, NVWAL_OPEN_VOLATILE, &ignored))
	{
		case NVWAL_REFUSE_DAMAGED:
			if (XLogRecPtrIsInvalid(claim.intact_end))
				return;
			refill->intact_end = claim.intact_end;
			refill->damaged_end = NvwalRingDurable(ring);
			HideWalFrom(ring, claim.intact_end);
			return;
		case NVWAL_REFUSE_MISSING:
		case NVWAL_REFUSE_WRONG_RING:
			return;
		case NVWAL_REFUSE_AHEAD:
		case NVWAL_REFUSE_BEHIND:
			refill->ring_end = EndOfWal(ring).position;
			return;
		case NVWAL_REFUSE_UNUSABLE:
			/* It has been written over, unless we could not open it or it is of a newer format. */
			if (ring->medium.fd >= 0 && !(claim.facts & NVWAL_FACT_UNREADABLE))
				return;
			break;
		default:
			break;
	}
	Fail(&refill->judgement.refusal);
}

static RingState
examine_ring(Refill *refill)
{
	const Judgement *judgement = &refill->judgement;

	refill->judgement = Judge(refill->directory, refill->ring, 0);
	if (!judgement->says.needs_ring)
	{
		if (judgement->refused && !judgement->self_contained)
			Fail(&judgement->refusal);
		return RING_NOT_NEEDED;
	}
	if (!judgement->refused)
		return RING_SOUND;
	require_ring_lost(refill);
	return RING_LOST;
}

static Source *
open_source(const char *text, int number, const Source *own)
{
	const char *path = NvwalExpandHome(text);
	struct stat st;

	if (stat(path, &st) != 0 && (strchr(text, '=') != NULL || strstr(text, "://") != NULL))
		return OpenServer(text, number, own);
	return OpenFolder(path, own);
}

/* A source that is given twice counts once, under the first name that it has. */
static void
add_source(Survey *survey, Source *source)
{
	NvwalError err;

	if (strcmp(source->identity, survey->sources[0]->identity) == 0)
	{
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "\"%s\" is the data directory's own WAL",
				  source->label);
		NvwalHint(&err, "Name a replica or an archive with --from.");
		Fail(&err);
	}
	for (int i = 1; i < survey->count; i++)
	{
		Source *earlier = survey->sources[i];

		if (strcmp(source->identity, earlier->identity) != 0)
			continue;
		earlier->name = earlier->name != NULL ? earlier->name : source->name;
		return;
	}
	survey->sources = repalloc_array(survey->sources, Source *, survey->count + 1);
	survey->sources[survey->count++] = source;
}

static bool
has_damaged_wal(const Refill *refill)
{
	return !XLogRecPtrIsInvalid(refill->damaged_end);
}

static bool
has_file(const Directory *directory, const char *name)
{
	return access(psprintf("%s/%s", directory->path, name), F_OK) == 0;
}

static void
open_sources(Refill *refill)
{
	const Directory *directory = refill->directory;
	Survey *survey = &refill->survey;
	int index = 0;
	bool intact; /* Judge() has seen to that */
	const ControlFileData *control = get_controlfile(directory->path, &intact);

	survey->own_name = refill->arguments->own_name;
	survey->standby =
		has_file(directory, STANDBY_SIGNAL_FILE) || has_file(directory, RECOVERY_SIGNAL_FILE);
	survey->followed =
		survey->standby || refill->must_not_lead || control->state == DB_IN_ARCHIVE_RECOVERY;
	survey->had_memory = refill->ring_state == RING_LOST && refill->judgement.says.marker.memory;
	survey->sources = palloc_object(Source *);
	survey->sources[survey->count++] = OpenOwnWal(
		directory->wal_path, control, survey->standby,
		refill->ring_state == RING_SOUND || has_damaged_wal(refill) ? refill->ring : NULL);

	for (const SimpleStringListCell *cell = refill->arguments->sources.head; cell != NULL;
		 cell = cell->next)
	{
		const char *name = refill->arguments->source_names[index++];
		Source *source = open_source(cell->val, index, survey->sources[0]);

		source->name = name != NULL ? name : source->name;
		add_source(survey, source);
	}
}

/* Such a server replays nothing when it starts, and would write over what we add. */
static void
require_nothing_after_clean_stop(const Survey *survey)
{
	NvwalError err;

	if (survey->standby || survey->piece_count == 0 ||
		survey->sources[0]->control->state != DB_SHUTDOWNED)
		return;
	NvwalFail(&err, NVWAL_ERROR_REFUSED, "\"%s\" has WAL from after this primary's clean stop",
			  survey->pieces[0].source->label);
	NvwalDetail(&err,
				"The data directory is an older copy, or a copy of it has run as the primary.");
	NvwalHint(&err, REJOIN_HINT);
	Fail(&err);
}

/* Refuse, unless --force says to bear the risk. */
static void
object(const Refill *refill, const NvwalError *err)
{
	if (!refill->arguments->force)
		Fail(err);
	Say("Going on by --force, despite this: %s.  %s", err->message, err->detail);
}

/* Object if a source has WAL that cannot be reached.  Returns whether one has. */
static bool
check_gap(const Refill *refill)
{
	const Survey *survey = &refill->survey;
	NvwalError err;

	for (int i = 1; i < survey->count; i++)
	{
		XLogRecPtr later = RecordBeyond(survey->sources[i], survey->end);

		if (XLogRecPtrIsInvalid(later))
			continue;
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "there is a gap in the WAL at %X/%X",
				  LSN_FORMAT_ARGS(survey->end));
		NvwalDetail(&err, "No source has the record there, but \"%s\" has one at %X/%X.",
					survey->sources[i]->label, LSN_FORMAT_ARGS(later));
		NvwalHint(
			&err,
			"Add a --from that has the missing WAL, such as an archive.  Failing that, "
			"--force goes on with the WAL before the gap, and the commits after it are lost.");
		object(refill, &err);
		return true;
	}
	return false;
}

/* Whoever tops up a standby takes success to mean that it has all the sources' WAL. */
static void
check_nothing_withheld(const Refill *refill)
{
	const Survey *survey = &refill->survey;
	bool has_all = !survey->standby;
	NvwalError err;

	/* Whatever a replica has forgotten, its primary has. */
	for (int i = 1; i < survey->count; i++)
		has_all |= survey->sources[i]->is_primary;

	for (int i = 1; i < survey->count; i++)
	{
		const Source *source = survey->sources[i];

		if (!WithholdsWal(survey, source) && (has_all || !source->has_forgotten))
			continue;
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "could not get all the WAL of \"%s\"", source->label);
		NvwalDetail(&err, "There may be more: %s.", Shortcoming(survey, source));
		NvwalHint(&err, "Failing that, --force goes on with the WAL that was found.");
		object(refill, &err);
	}
}

static void
check_giving_up(const Refill *refill, bool has_gap)
{
	bool may_corrupt = refill->judgement.says.marker.pages_may_lead;
	NvwalError err;
	bool enough = !has_gap && SeenEnough(refill->directory, &refill->survey, &err);

	/* A ring that says where its WAL ended needs no witness. */
	if (!has_gap && has_damaged_wal(refill) && refill->survey.end >= refill->damaged_end)
		enough = true;
	OutputBool("enough", enough);
	OutputBool("may_corrupt", may_corrupt);

	/* Giving up the ring blanks it, and it has WAL that "drain --output" could save. */
	if (refill->ring_end > refill->survey.end)
		Fail(&refill->judgement.refusal);
	if (may_corrupt)
		WarnOfCorruption();
	if (!enough && !has_gap)
		object(refill, &err);
	if (may_corrupt)
	{
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "data pages may be newer than any WAL that is left");
		NvwalDetail(&err, "The marker is of version 1.");
		NvwalHint(&err, "Promote a standby or restore a backup.  Failing that, --force goes on.");
		object(refill, &err);
	}
}

/* A primary that lacked WAL had sent it, and a replica that we have not seen may hold more. */
static bool
needs_new_timeline(const Refill *refill)
{
	return !refill->survey.standby &&
		(refill->ring_state == RING_LOST || refill->survey.piece_count > 0 ||
		 NvwalHasForgotten(refill->directory->wal_path));
}

/*
 * 1. A primary learns that it has forgotten, before it has WAL to lead from.
 * 2. A sound ring is drained and let go of, so that it cannot pad over what we add.
 *	  One with damaged WAL is drained as far as the damage.
 * 3. The WAL is added, and made durable.
 * 4. A lost ring is given up: until then, a primary's start is refused.
 * 5. A standby that was forbidden to lead is allowed to.
 */
static void
carry_out(const Refill *refill)
{
	const Directory *directory = refill->directory;
	NvwalError err;

	RequireStopped(directory);
	if (needs_new_timeline(refill) && !NvwalSetForgotten(directory->wal_path, &err))
		Fail(&err);

	ReadFilesOnly(refill->survey.sources[0]);
	if (has_damaged_wal(refill))
		DrainIntactWal(directory, refill->ring, refill->judgement.segments, refill->intact_end);

	/* DrainDirectory() and GiveUpRing() each take the ring's lock anew. */
	NvwalMediumClose(&refill->ring->medium);
	if (refill->ring_state == RING_SOUND)
	{
		OutputObject("drain");
		DrainDirectory(directory, false);
		OutputClose();
	}

	FillWal(directory, &refill->survey);
	if (refill->ring_state == RING_LOST)
		GiveUpRing(directory, refill->ring);
	if (!NvwalAllowLeading(directory->wal_path, &err))
		Fail(&err);
}

static uint64
added_bytes(const Survey *survey)
{
	uint64 bytes = 0;

	for (int i = 0; i < survey->piece_count; i++)
		bytes += survey->pieces[i].to - survey->pieces[i].from;
	return bytes;
}

static void
output_findings(const Refill *refill)
{
	const Survey *survey = &refill->survey;

	OutputText("role", survey->standby ? "standby" : "primary");
	OutputText("ring", ring_state_names[refill->ring_state]);
	OutputLsn("from", survey->own_end);
	OutputLsn("to", survey->end);
	OutputNumber("bytes", added_bytes(survey));
	OutputNumber("timeline", TimelineBefore(survey->history, survey->end));
	OutputBool("new_timeline", needs_new_timeline(refill));
	Say("This %s has WAL up to %X/%X%s.", survey->standby ? "standby" : "primary",
		LSN_FORMAT_ARGS(survey->own_end),
		refill->ring_state == RING_LOST ? ", and has lost its ring" : "");
	if (refill->must_not_lead)
		Say("It has lost a memory ring, and must not lead without the WAL that it had acknowledged.");
	if (has_damaged_wal(refill))
		Say("The ring's WAL is damaged from %X/%X on, and went up to %X/%X.",
			LSN_FORMAT_ARGS(refill->intact_end), LSN_FORMAT_ARGS(refill->damaged_end));
	DescribeSources(survey);
}

static void
say_outcome(const Refill *refill)
{
	const Survey *survey = &refill->survey;
	bool dry_run = refill->arguments->dry_run;

	if (dry_run && refill->ring_state != RING_NOT_NEEDED)
		Say("Would %s ring \"%s\".", refill->ring_state == RING_LOST ? "give up" : "drain",
			refill->judgement.ring_path);
	if (survey->piece_count == 0)
		Say("There is no WAL to add.");
	else
		Say("%s " UINT64_FORMAT " bytes of WAL, from %X/%X to %X/%X.",
			dry_run ? "Would add" : "Added", added_bytes(survey), LSN_FORMAT_ARGS(survey->own_end),
			LSN_FORMAT_ARGS(survey->end));

	if (survey->standby &&
		strstr(NvwalConfigValue(&refill->directory->config, "restore_command"), ".partial") != NULL)
		Say("Clear restore_command before you start it: a \".partial\" file that is restored\n"
			"replaces the segment in pg_wal, even if that is longer.");
}

/* The place of a ring that was lost may be gone too, or hold something else. */
static void
say_next_step(const Refill *refill)
{
	const Directory *directory = refill->directory;
	NvwalError err;

	NvwalMediumClose(&refill->ring->medium);
	if (refill->ring_state == RING_LOST && CanForecast(directory) &&
		!ForecastStart(refill->arguments->argv0, directory, &err))
		Say("The WAL is in place, but a start would still be refused: %s.  %s", err.message,
			err.hint);
	else
		Say("The server can be started%s.",
			needs_new_timeline(refill) ? ", and will lead on a new timeline"
				: refill->must_not_lead || refill->survey.had_memory ? ", and may be promoted"
																	 : "");
}

/*
 * 1. The ring's state is first, since a sound ring is part of the directory's WAL.
 * 2. The sources are compared with that WAL, and those of another history refused.
 * 3. The findings are printed before any objection, which is made from them.
 * 4. Only then is anything written.
 */
int
RunRefill(const Arguments *arguments)
{
	static NvwalShared shared;
	NvwalRing ring = {.medium.fd = -1, .shared = &shared};
	Refill refill = {.arguments = arguments, .directory = OpenDirectory(arguments), .ring = &ring};
	bool has_gap;

	OutputBool("dry_run", arguments->dry_run);
	OutputText("directory", refill.directory->path);
	RequireStopped(refill.directory);
	PrepareToWrite(refill.directory);
	refill.ring_state = examine_ring(&refill);
	refill.must_not_lead = !NvwalMayLead(refill.directory->wal_path);

	open_sources(&refill);
	SurveySources(&refill.survey);
	require_nothing_after_clean_stop(&refill.survey);
	RequireFollowable(refill.directory, &refill.survey);
	output_findings(&refill);

	has_gap = check_gap(&refill);
	if (refill.ring_state == RING_LOST || refill.must_not_lead)
		check_giving_up(&refill, has_gap);
	else
		check_nothing_withheld(&refill);

	if (!arguments->dry_run)
		carry_out(&refill);
	say_outcome(&refill);
	if (!arguments->dry_run)
		say_next_step(&refill);
	return NVWALCTL_OK;
}
