/*
 * forecast.c
 *	  Whether a stopped server would start.
 *
 * The server itself reads the settings, and the code that claims the ring is
 * rehearsed with them.  Nothing is written.
 */
#include "postgres.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "access/xlog.h"
#include "core/frontend/settings.h"
#include "core/ring/claim.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"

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
		const NvwalSetting *option = &directory->options.settings[i];

		if (IsNvwalSetting(option) || pg_strcasecmp(option->name, name) == 0)
			NvwalAddToConfig(&options, option);
	}
	NvwalAddToConfig(
		&options, &(NvwalSetting){.name = "config_file", .value = pstrdup(directory->config_file)});
	NvwalAddToConfig(&options, &(NvwalSetting){.name = "data_directory", .value = directory->path});
	value = NvwalAskServer(postgres, &options, name, err);
	if (value == NULL && err->kind != NVWAL_ERROR_REFUSED)
		Fail(err);
	return value;
}

/* As NvwalDrainerRegister(): the logical replication launcher takes its slot first. */
static bool
check_worker_slot(const char *postgres, const Directory *directory, NvwalError *err)
{
	const char *slots;
	const char *logical;

	if ((slots = ask_server(postgres, directory, "max_worker_processes", err)) == NULL ||
		(logical = ask_server(postgres, directory, "max_logical_replication_workers", err)) == NULL)
		return false;
	if (atoi(slots) > (atoi(logical) > 0 ? 1 : 0))
		return true;
	NvwalFail(err, NVWAL_ERROR_REFUSED,
			  "nvwal_memory needs a background worker slot for the nvwal drainer");
	return NvwalHint(err, "Raise \"max_worker_processes\".");
}

/* In the order in which the server comes to them */
static bool
check_memory_settings(const char *postgres, const Directory *directory, const NvwalClaim *claim,
					  NvwalError *err)
{
	if (claim->ring_path != NULL && !check_worker_slot(postgres, directory, err))
		return false;
	if (!claim->emulate)
		return true;
	NvwalFail(err, NVWAL_ERROR_REFUSED, "nvwal_memory and nvwal_emulate exclude each other");
	return NvwalHint(err, "Use nvwal_memory for real data, and nvwal_emulate for a trial.");
}

static bool
read_settings(const char *argv0, const Directory *directory, NvwalClaim *claim, NvwalError *err)
{
	char postgres[MAXPGPATH];
	const char *size;
	const char *emulate;
	const char *memory;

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
		(emulate = ask_server(postgres, directory, "nvwal_emulate", err)) == NULL ||
		(memory = ask_server(postgres, directory, "nvwal_memory", err)) == NULL)
		return false;
	claim->capacity = strtou64(size, NULL, 10) * NVWAL_MB;
	claim->emulate = strcmp(emulate, "on") == 0;
	claim->memory = strcmp(memory, "on") == 0;
	return !claim->memory || check_memory_settings(postgres, directory, claim, err);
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

/* Could it take the ring at "path", if it needed none?  With NULL, only the settings are tried. */
bool
ForecastNewRing(const char *argv0, const Directory *directory, const char *path, NvwalError *err)
{
	NvwalClaim claim = ClaimOf(directory, path);
	NvwalShared shared;
	NvwalRing ring = {.medium.fd = -1, .shared = &shared};
	bool ok;

	if (!read_settings(argv0, directory, &claim, err))
		return false;
	if (path == NULL)
		return true;

	/* The caller is the command that a refusal would offer. */
	claim.config_file = NULL;
	ok = NvwalCheckPlace(path, directory->path, err) &&
		!NvwalIsRefusal(
			 NvwalJudgeRing(&ring, &claim, NVWAL_OPEN_CREATE | NVWAL_OPEN_REHEARSE, err)) &&
		NvwalMediumCheckRoom(&ring.medium, NVWAL_HEADER_SIZE + claim.capacity, err);
	NvwalMediumClose(&ring.medium);
	return ok;
}
