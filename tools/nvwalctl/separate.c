/*
 * separate.c
 *	  nvwalctl separate: let a restored copy start, apart from its source's ring.
 *
 * A copy inherits nvwal_path, and perhaps a marker.  Beside its source it needs
 * another ring.  In its source's place it finds the ring that the directory had
 * before, which a crash may have left with the only copy of some commits.
 *
 * Another directory's ring is only ever read, without a lock.  The directory's
 * own is made blank only when all its WAL is in files.
 */
#include "postgres.h"

#include <limits.h>
#include <unistd.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "common/hashfn.h"
#include "core/frontend/options.h"
#include "core/frontend/settings.h"
#include "core/ring/files.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/steps.h"

#define COPY_SUFFIX ".copy-"

typedef struct Plan
{
	const char *argv0;
	const Directory *directory;
	const char *inherited; /* the ring that its settings name, or NULL */
	const char *ring_path; /* the one that they are to name, or NULL */
	const char *crashed;   /* a ring that this directory left in use, or NULL */
	char *saved_in;		   /* the folder for that ring's WAL, or NULL */
	bool free_crashed;
	bool replay;	  /* recovery is to find the saved WAL in pg_wal */
	bool forget;	  /* the directory goes on without WAL that it may have had */
	bool snapshot;	  /* it has a marker that counts, and cannot have that ring */
	bool needs_force; /* no new backup_label shows that the loss is intended */
} Plan;

/* The header of the ring at "path", which may be NULL; or NULL. */
static const NvwalState *
peek(const char *path)
{
	NvwalRing ring = {.shared = palloc_object(NvwalShared)};

	return path != NULL && NvwalPeekAt(&ring, path) ? &ring.shared->state : NULL;
}

/* The rest of "path" if it lies in "folder", or NULL. */
static const char *
below(const char *folder, const char *path)
{
	char real[PATH_MAX];

	if (realpath(path, real) == NULL || !path_is_prefix_of_path(folder, real))
		return NULL;
	return pstrdup(real + strlen(folder) + 1);
}

static bool
is_own(const Directory *directory, const char *path)
{
	const NvwalState *state = peek(path);

	return state != NULL &&
		(NvwalSameDirectory(state->owner, directory->path) || below(directory->path, path) != NULL);
}

/*
 * A ring like the inherited one, for this directory alone.  Its name is the same
 * each time, so that restoring here every night leaves no rings behind.
 */
static const char *
path_of_twin(const Directory *directory, const char *inherited)
{
	const NvwalState *state = peek(inherited);
	const char *inner = state != NULL ? below(state->owner, inherited) : NULL;
	const char *suffix = strstr(last_dir_separator(inherited), COPY_SUFFIX);

	if (inner != NULL && !is_own(directory, inherited))
		return PathIn(directory->path, inner);
	return psprintf(
		"%.*s" COPY_SUFFIX "%08x", (int) (suffix != NULL ? suffix - inherited : strlen(inherited)),
		inherited,
		hash_bytes((const unsigned char *) directory->path, (int) strlen(directory->path)));
}

/*
 * Where the directory may have had a ring, best first.  A standby's backup can
 * bring a postgresql.auto.conf that overrides the setting of this machine.
 */
static SimpleStringList
list_places(const Directory *directory, const char *inherited)
{
	SimpleStringList places = {0};

	if (inherited == NULL)
		return places;
	simple_string_list_append(&places, inherited);
	for (int i = directory->config.count - 1; i >= 0; i--)
	{
		const NvwalSetting *setting = &directory->config.settings[i];
		const char *path = NvwalResolvePath(setting->value, directory->path);

		if (pg_strcasecmp(setting->name, "nvwal_path") == 0 && is_own(directory, path))
			simple_string_list_append(&places, path);
	}
	simple_string_list_append(&places, path_of_twin(directory, inherited));
	return places;
}

static bool
has_crashed(const Directory *directory, const char *path)
{
	const NvwalState *state = peek(path);

	return state != NULL && (state->flags & NVWAL_IN_USE) && is_own(directory, path);
}

static const char *
find_crashed(const Directory *directory, const SimpleStringList *places)
{
	const char *marked = FindRing(directory);

	for (const SimpleStringListCell *place = places->head; place != NULL; place = place->next)
	{
		if (has_crashed(directory, place->val))
			return place->val;
	}
	return has_crashed(directory, marked) ? marked : NULL;
}

/* Beside the data directory if that is allowed, since the next restore would empty it. */
static char *
name_folder(const Directory *directory, const NvwalRing *ring)
{
	return psprintf("%s%srescued-%08X%016" PRIX64, directory->path,
					access(PathIn(directory->path, ".."), W_OK) == 0 ? "." : "/pg_wal/nvwal_",
					NvwalRingTimeline(ring), NvwalRingDurable(ring));
}

/* This leaves the ring locked. */
static void
plan_rescue(Plan *plan, NvwalRing *ring, bool continues_backup)
{
	const Directory *directory = plan->directory;
	char *folder;
	NvwalError err;
	bool found;

	if (!OpenRing(ring, plan->crashed, 0, &err) || !ReadRing(ring, &found, &err))
		Fail(&err);
	folder = name_folder(directory, ring);
	if (NvwalRingTimeline(ring) != 0 && CanSaveWal(ring, folder, &err))
		plan->saved_in = folder;
	plan->free_crashed = plan->saved_in != NULL || UndrainedBytes(ring) == 0;

	Say("Ring \"%s\" was not shut down cleanly, and holds " UINT64_FORMAT
		" bytes of undrained WAL.",
		plan->crashed, UndrainedBytes(ring));
	if (!plan->free_crashed)
		Say("That WAL will not be replayed, and the ring is left as it is: %s.\n"
			"\"nvwalctl drain\" with --output says how to save it.  \"nvwalctl discard\" frees it.",
			err.message);

	/* Without archive recovery, the backup's own end is what was asked for. */
	plan->replay = plan->saved_in != NULL && continues_backup &&
		access(PathIn(directory->path, RECOVERY_SIGNAL_FILE), F_OK) == 0 &&
		access(PathIn(directory->path, STANDBY_SIGNAL_FILE), F_OK) != 0 &&
		ring->shared->state.system_identifier == ClaimOf(directory, NULL).system_identifier;
}

static bool
could_use(const Plan *plan, const char *path, NvwalError *err)
{
	if (plan->crashed == NULL || !NvwalSameDirectory(path, plan->crashed))
		return ForecastNewRing(plan->argv0, plan->directory, path, err);
	return plan->free_crashed ||
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" holds WAL that is nowhere else", path);
}

/* No ring at all is as durable as stock PostgreSQL, and so serves where no other can. */
static const char *
choose_ring(const Plan *plan, const SimpleStringList *places)
{
	NvwalError err;

	for (const SimpleStringListCell *place = places->head; place != NULL; place = place->next)
	{
		/* A device has no folder in which to make another. */
		if (place == places->tail && strncmp(place->val, "/dev/dax", strlen("/dev/dax")) == 0)
			break;
		if (could_use(plan, place->val, &err))
			return place->val;
		Say("Passed over: %s.", err.message);
	}
	return NULL;
}

/* Would it start as it is, given that ring? */
static bool
starts_with(const Plan *plan, const char *path)
{
	Directory changed = *plan->directory;
	NvwalError ignored;

	changed.given_ring = path != NULL ? pstrdup(path) : NULL;
	return ForecastStart(plan->argv0, &changed, &ignored);
}

/* Refuse a directory that a ring could put right, or that would not be sound without one. */
static void
require_copy(const Directory *directory, const Judgement *judgement)
{
	NvwalMarker marker;
	NvwalError err;
	bool found;

	if (judgement->says.restored)
		return;
	RequireWal(directory, judgement);
	if (judgement->refused &&
		(!NvwalMarkerRead(directory->wal_path, &marker, &found, &err) ||
		 (found && marker.pages_may_lead)))
		Fail(&judgement->refusal);
	if (judgement->refused || !judgement->says.needs_ring)
		return;
	NvwalFail(&err, NVWAL_ERROR_REFUSED, "ring \"%s\" has the newest WAL of directory \"%s\"",
			  judgement->ring_path, directory->path);
	NvwalHint(&err, "Run \"nvwalctl drain\" first, which loses nothing.");
	Fail(&err);
}

/* "wanted" is the user's choice of a ring, or NULL. */
static void
make_plan(Plan *plan, const char *wanted, NvwalRing *ring)
{
	const Directory *directory = plan->directory;
	SimpleStringList places = list_places(directory, plan->inherited);
	Judgement judgement = Appraise(directory, ring, NVWAL_OPEN_PEEK);
	NvwalError err;

	plan->ring_path = wanted != NULL ? wanted : plan->inherited;
	if (!ForecastNewRing(plan->argv0, directory, NULL, &err))
		Fail(&err);
	if (starts_with(plan, plan->ring_path))
		return;

	/* A ring that was copied along is for the server to judge.  A snapshot's has every commit. */
	if (wanted == NULL && places.tail != NULL && !is_own(directory, plan->inherited) &&
		below(directory->path, places.tail->val) != NULL && starts_with(plan, places.tail->val))
	{
		plan->ring_path = places.tail->val;
		return;
	}

	require_copy(directory, &judgement);
	plan->crashed = find_crashed(directory, &places);

	/* A standby that has lost its memory needs the marker, to learn that it must not lead. */
	plan->snapshot = judgement.says.needs_ring &&
		!(judgement.says.memory_gone &&
		  access(PathIn(directory->path, STANDBY_SIGNAL_FILE), F_OK) == 0);
	plan->forget = plan->snapshot || plan->crashed != NULL;
	plan->needs_force =
		!judgement.says.restored && (plan->snapshot || has_crashed(directory, plan->inherited));

	/* The twin has the WAL of an earlier copy, which has gone its own way. */
	if (plan->crashed != NULL)
		plan_rescue(plan, ring,
					judgement.says.restored &&
						(places.tail == NULL || plan->crashed != places.tail->val));
	if (wanted == NULL)
		plan->ring_path = choose_ring(plan, &places);
	else if (!could_use(plan, wanted, &err))
		Fail(&err);
}

static bool
changes_setting(const Plan *plan)
{
	return strcmp(plan->ring_path != NULL ? plan->ring_path : "",
				  plan->inherited != NULL ? plan->inherited : "") != 0;
}

static void
output_plan(const Plan *plan, const NvwalRing *ring)
{
	OutputText("directory", plan->directory->path);
	OutputText("ring_path", plan->ring_path);
	OutputText("freed_ring", plan->free_crashed ? plan->crashed : NULL);
	OutputText("output", plan->saved_in);
	OutputBool("replay", plan->replay);
	OutputBool("may_lose_commits", plan->forget);

	if (plan->saved_in != NULL)
		Say("Its WAL, up to %X/%X, goes into \"%s\", and the ring is then free.",
			LSN_FORMAT_ARGS(NvwalRingDurable(ring)), plan->saved_in);
	if (plan->replay)
		Say("Recovery replays that WAL where the archive has no such segment, unless it meets its\n"
			"target or a gap first.  Keep the folder until the log shows how far it got.");
	else if (plan->saved_in != NULL)
		Say("Recovery does not read that folder.  The server will lack the commits in it, unless\n"
			"they were restored too.");
	if (plan->snapshot)
		Say("The directory goes on from its pg_wal, without the commits that were only in the\n"
			"ring.  A primary begins a new timeline.");

	if (changes_setting(plan) && plan->ring_path != NULL)
		Say("The directory gets ring \"%s\", by a line in postgresql.auto.conf.", plan->ring_path);
	else if (changes_setting(plan))
		Say("The directory gets no ring, by a line in postgresql.auto.conf.  Its commits wait for\n"
			"pg_wal, as in stock PostgreSQL, until you set nvwal_path there.");
}

/*
 * Does the file hold WAL of the segment at "start" that "saved" lacks?  A copy of a
 * running server's pg_wal has recycled files, and files that were still being written.
 */
static bool
holds_other_wal(const char *path, XLogRecPtr start, const char *saved, int size)
{
	char *bytes = palloc0(size);
	bool found = false;
	NvwalError err;

	if (NvwalReadFile(path, bytes, size, 0, &err) < 0 && err.errnum != ENOENT)
		Fail(&err);
	for (int i = 0; i < size && !found; i++)
	{
		int page = i - i % XLOG_BLCKSZ;

		found = bytes[i] != 0 && bytes[i] != saved[i] &&
			((XLogPageHeader) (bytes + page))->xlp_pageaddr == start + page;
	}
	pfree(bytes);
	return found;
}

static void
offer_to_recovery(const Plan *plan, const NvwalRing *ring)
{
	int size = (int) ring->shared->state.segment_size;
	char *bytes = palloc(size);
	NvwalError err;

	for (XLogSegNo segno = NvwalRingDrained(ring) / size; segno * size < NvwalRingDurable(ring);
		 segno++)
	{
		char name[MAXFNAMELEN];
		char *target;

		XLogFileName(name, NvwalRingTimeline(ring), segno, size);
		target = psprintf("%s/%s", plan->directory->wal_path, name);
		if (NvwalReadFile(psprintf("%s/%s", plan->saved_in, name), bytes, size, 0, &err) < 0)
			Fail(&err);
		if (holds_other_wal(target, segno * size, bytes, size))
			Say("File \"%s\" has WAL that the ring lacks, and recovery reads that in place of the "
				"saved one.",
				target);
		else if (!NvwalCreateFile(target, bytes, size, &err))
			Fail(&err);
	}
}

/*
 * Until the last step that applies, a start is refused and names this command again.
 *
 * 1. The crashed ring's WAL is durable in files before the ring is made blank.
 * 2. The directory learns that it has forgotten, before anything lets it start.
 * 3. The ring is made blank, and a snapshot's marker goes.
 * 4. The setting changes.
 */
static void
carry_out(const Plan *plan, const NvwalRing *ring)
{
	const Directory *directory = plan->directory;
	StringInfoData settings;
	NvwalError err;

	if (plan->saved_in != NULL)
		SaveWal(ring, plan->saved_in);
	if (plan->replay)
		offer_to_recovery(plan, ring);
	if ((plan->forget && !NvwalSetForgotten(directory->wal_path, &err)) ||
		(plan->free_crashed && !NvwalRingDiscard(ring, &err)) ||
		(plan->snapshot && !NvwalMarkerRemove(directory->wal_path, &err)))
		Fail(&err);
	if (!changes_setting(plan))
		return;
	initStringInfo(&settings);
	NvwalAddSetting(&settings, "nvwal_path", plan->ring_path != NULL ? plan->ring_path : "");
	NvwalWriteSettings(directory->path, &settings);
}

/* A copy of Debian's postgresql.conf still sets data_directory, and would lead us to the source. */
static void
require_own_settings(const Directory *directory, const char *given)
{
	NvwalError err;

	if (access(psprintf("%s/global/pg_control", given), F_OK) == 0 &&
		!NvwalSameDirectory(given, directory->path))
	{
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "the settings in \"%s\" are those of directory \"%s\"",
				  given, directory->path);
		NvwalHint(&err, "Correct data_directory in \"%s\".", directory->config_file);
		Fail(&err);
	}
	if (directory->config_complete)
		return;
	err = directory->config_error;
	NvwalHint(&err,
			  "If the configuration is kept elsewhere, set data_directory in its "
			  "postgresql.conf, and give -D that file.");
	Fail(&err);
}

/* A link that was copied as a link leads to the source's WAL, and to the source's marker. */
static void
require_own_wal(const Directory *directory, const char *ring_path)
{
	const NvwalState *state = peek(ring_path);
	NvwalError err;

	if (state == NULL || NvwalSameDirectory(state->owner, directory->path) ||
		!NvwalSameDirectory(psprintf("%s/pg_wal", state->owner), directory->wal_path))
		return;
	NvwalFail(&err, NVWAL_ERROR_REFUSED, "directory \"%s\" shares its pg_wal with directory \"%s\"",
			  directory->path, state->owner);
	NvwalHint(&err, "Restore the WAL into a folder of its own, and point \"%s\" there.",
			  directory->wal_path);
	Fail(&err);
}

int
RunSeparate(const Arguments *arguments)
{
	Directory *directory = OpenDirectory(arguments);
	const char *wanted = directory->given_ring;
	NvwalRing *ring = NewRing();
	Plan plan = {.argv0 = arguments->argv0, .directory = directory};
	NvwalError err;
	bool copied_pid_file = HasCopiedPidFile(directory, &err);

	require_own_settings(directory, arguments->directory);
	if (!copied_pid_file)
		RequireStopped(directory);
	PrepareToWrite(directory);

	directory->given_ring = NULL;
	plan.inherited = ConfiguredRing(directory);
	require_own_wal(directory, plan.inherited);
	require_own_wal(directory, FindRing(directory));
	make_plan(&plan, wanted, ring);
	OutputBool("dry_run", arguments->dry_run);
	output_plan(&plan, ring);
	if (arguments->dry_run)
	{
		Say("Nothing was changed.");
		return NVWALCTL_OK;
	}
	if (plan.needs_force && !arguments->force)
	{
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "nothing was changed");
		NvwalHint(&err, "If this is a copy, and you accept that, run this again with --force.");
		Fail(&err);
	}

	carry_out(&plan, ring);
	NvwalMediumClose(&ring->medium);
	if (copied_pid_file && !NvwalRemoveFile(PathIn(directory->path, "postmaster.pid"), &err))
		Fail(&err);

	/* The settings are read again, since a command line may override the new one. */
	directory = OpenDirectory(&(Arguments){.directory = arguments->directory});
	if (!ForecastStart(arguments->argv0, directory, &err))
		Fail(&err);
	Say("The server can be started.");
	return NVWALCTL_OK;
}
