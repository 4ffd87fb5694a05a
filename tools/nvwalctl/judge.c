/*
 * judge.c
 *	  Whether a directory can get its WAL from its ring, and whether it would start.
 *
 * The rules are the server's own, in core/ring/rules.c.  Nothing is written.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "access/xlog.h"
#include "common/controldata_utils.h"
#include "core/frontend/settings.h"
#include "core/ring/claim.h"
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
 * Would a stopped server start?  Nothing is imitated: the server itself reads the
 * settings, and the code that claims the ring is rehearsed with them.
 */

/* A directory whose configuration is kept elsewhere does not always say where. */
bool
CanForecast(const Directory *directory)
{
	return access(directory->config_file, R_OK) == 0;
}

/* A setting in the server's own spelling; or NULL, if it rejects the configuration. */
static char *
ask_server(const char *postgres, const Directory *directory, const char *name, NvwalError *err)
{
	NvwalConfig options = {0};
	char *value;

	for (int i = 0; i < directory->options.count; i++)
	{
		if (IsNvwalSetting(&directory->options.settings[i]))
			NvwalAddToConfig(&options, &directory->options.settings[i]);
	}
	NvwalAddToConfig(
		&options, &(NvwalSetting){.name = "config_file", .value = pstrdup(directory->config_file)});
	NvwalAddToConfig(&options, &(NvwalSetting){.name = "data_directory", .value = directory->path});
	value = NvwalAskServer(postgres, &options, name, err);
	if (value == NULL && err->kind != NVWAL_ERROR_REFUSED)
		Fail(err);
	return value;
}

static bool
read_settings(const char *argv0, const Directory *directory, NvwalClaim *claim, NvwalError *err)
{
	char postgres[MAXPGPATH];
	const char *size;
	const char *emulate;

	/* This keeps errno, by which the caller tells that only we are shut out. */
	if (!directory->config_complete)
	{
		*err = directory->config_error;
		return false;
	}
	if (find_other_exec(argv0, "postgres", PG_BACKEND_VERSIONSTR, postgres) < 0)
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED,
				  "could not find a postgres of this version beside nvwalctl");
		Fail(err);
	}
	if ((size = ask_server(postgres, directory, "nvwal_size", err)) == NULL ||
		(emulate = ask_server(postgres, directory, "nvwal_emulate", err)) == NULL)
		return false;
	claim->capacity = strtou64(size, NULL, 10) * NVWAL_MB;
	claim->emulate = strcmp(emulate, "on") == 0;
	return true;
}

/* A standby starts without room for the drain, since its replay may make that. */
static bool
must_drain_to_start(const NvwalClaim *claim)
{
	DBState state = claim->control->state;

	return (state != DB_IN_ARCHIVE_RECOVERY && state != DB_SHUTDOWNED_IN_RECOVERY) ||
		access(psprintf("%s/" STANDBY_SIGNAL_FILE, claim->data_directory), F_OK) != 0;
}

/* Can pg_wal take the marker, and the segments that the drain has to create? */
static bool
check_wal_directory(const NvwalClaim *claim, NvwalError *err)
{
	const NvwalSegments *segments = claim->segments;
	uint64 size = segments->segment_size;
	uint64 needed = 0;
	char path[MAXPGPATH];
	struct statvfs fs;

	for (XLogSegNo segno = claim->recovered_from / size; segno * size < claim->recovered_to;
		 segno++)
	{
		NvwalSegmentPath(segments, claim->recovered_timeline, segno, path);
		needed += access(path, F_OK) != 0 ? size : 0;
	}
	if (access(segments->directory, W_OK) == 0)
	{
		if (!must_drain_to_start(claim) || statvfs(segments->directory, &fs) != 0 ||
			fs.f_blocks == 0 || needed <= (uint64) fs.f_bavail * fs.f_frsize)
			return true;
		errno = ENOSPC;
	}
	NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not write in directory \"%s\": %m",
			  segments->directory);
	return NvwalHint(err, "Nothing is lost.  Make room there, or let the server's user write.");
}

/* Returns false, with the refusal, if nvwal or the configuration would stop the start. */
bool
ForecastStart(const char *argv0, const Directory *directory, NvwalError *err)
{
	NvwalClaim claim = ClaimOf(directory, ConfiguredRing(directory));

	return read_settings(argv0, directory, &claim, err) && NvwalRehearseClaim(&claim, err) &&
		(!WeOwn(directory) || check_wal_directory(&claim, err));
}
