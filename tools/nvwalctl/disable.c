/*
 * disable.c
 *	  nvwalctl disable: leave a directory that stock PostgreSQL can start.
 *
 * The settings go last.  Stock PostgreSQL does not know the marker, and they are
 * all that keeps it from starting without the ring's commits.
 */
#include "postgres.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "common/logging.h"
#include "core/frontend/cluster.h"
#include "core/frontend/settings.h"
#include "core/ring/config.h"
#include "core/ring/files.h"
#include "core/ring/marker.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"

static bool
same_file(const char *a, const char *b)
{
	char first[PATH_MAX];
	char second[PATH_MAX];

	return realpath(a, first) != NULL && realpath(b, second) != NULL && strcmp(first, second) == 0;
}

/* The first of nvwal's settings on that line of the file, or on any line if "line" is 0. */
static const NvwalSetting *
find_setting(const NvwalConfig *config, const char *file, int line)
{
	for (int i = 0; i < config->count; i++)
	{
		const NvwalSetting *setting = &config->settings[i];

		if (IsNvwalSetting(setting) && (line == 0 || setting->line == line) &&
			same_file(setting->file, file))
			return setting;
	}
	return NULL;
}

/* Find out, before anything changes, that the file behind any links can be replaced. */
static void
require_writable(const char *file)
{
	char path[PATH_MAX];
	NvwalError err;

	if (realpath(file, path) != NULL && access(path, W_OK) == 0)
	{
		get_parent_directory(path);
		if (access(path, W_OK) == 0)
			return;
	}
	NvwalFail(&err, NVWAL_ERROR_SYSTEM, "could not change configuration file \"%s\": %m", file);
	NvwalHint(&err,
			  "Let this user write to it and to its directory; or run \"nvwalctl drain\", and "
			  "then remove the nvwal_ settings yourself.");
	Fail(&err);
}

static bool
is_to_go(const NvwalSetting *setting, const void *unused)
{
	return IsNvwalSetting(setting);
}

/* Replace the file, durably and whole, by one with the same mode and no nvwal settings. */
static bool
rewrite(const char *file, NvwalError *err)
{
	char path[PATH_MAX];
	StringInfoData kept;
	struct stat st;

	if (realpath(file, path) == NULL || stat(path, &st) != 0)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not stat file \"%s\": %m", file);
	initStringInfo(&kept);
	if (!NvwalReadLinesExcept(path, is_to_go, NULL, &kept, err) ||
		!NvwalCreateFile(path, kept.data, kept.len, err))
		return false;

	if (chown(path, (uid_t) -1, st.st_gid) != 0)
		pg_log_warning("could not keep the group of file \"%s\": %m", path);
	return chmod(path, st.st_mode & ALLPERMS) == 0 ||
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not set permissions of file \"%s\": %m", path);
}

static void
output_setting(const NvwalSetting *setting, bool dry_run)
{
	OutputObject(NULL);
	OutputText("name", setting->name);
	OutputText("value", setting->value);
	OutputText("file", setting->file);
	OutputNumber("line", setting->line);
	OutputClose();
	Say("%s %s = '%s' from \"%s\", line %d.", dry_run ? "Would remove" : "Removed", setting->name,
		setting->value, setting->file, setting->line);
}

static void
remove_settings(const NvwalConfig *config, bool dry_run)
{
	NvwalError err;

	OutputList("settings");
	for (int i = 0; i < config->count; i++)
	{
		const NvwalSetting *setting = &config->settings[i];

		/* A file may be included twice, and its line numbers hold only for one rewrite. */
		if (find_setting(config, setting->file, setting->line) != setting)
			continue;
		if (!dry_run && find_setting(config, setting->file, 0) == setting &&
			!rewrite(setting->file, &err))
			Fail(&err);
		output_setting(setting, dry_run);
	}
	OutputClose();
}

/* Stock PostgreSQL would let it be promoted. */
static void
require_leave_to_lead(const Directory *directory)
{
	NvwalError err;

	if (NvwalMayLead(directory->wal_path))
		return;
	MustNotLead(directory, &err);
	NvwalDetail(&err,
				NVWAL_MUST_NOT_LEAD_DETAIL "  Stock PostgreSQL would let it lead all the same.");
	Fail(&err);
}

/* Stock PostgreSQL would go on on the old timeline, and fork it. */
static void
require_no_fork(const Directory *directory)
{
	NvwalError err;

	if (!NvwalHasForgotten(directory->wal_path) ||
		access(psprintf("%s/%s", directory->path, STANDBY_SIGNAL_FILE), F_OK) == 0)
		return;
	NvwalFail(&err, NVWAL_ERROR_REFUSED,
			  "directory \"%s\" has gone on without its ring, and has not been started since",
			  directory->path);
	NvwalDetail(&err,
				"Replicas may hold WAL that it lacks, so it must begin a new timeline.  Stock "
				"PostgreSQL would not.");
	NvwalHint(&err, "Start the server once, stop it, and run this again.");
	Fail(&err);
}

/* A command line can send a server from these files to data elsewhere, and leave no trace here. */
static void
require_no_other_reader(const Directory *directory)
{
	const char *path = ConfiguredRing(directory);
	NvwalShared shared;
	NvwalRing ring = {.shared = &shared};
	NvwalSetup owner;
	NvwalError err;

	if (path == NULL || !NvwalPeekAt(&ring, path) || !(shared.state.flags & NVWAL_IN_USE) ||
		!NvwalOwnedElsewhere(&ring, directory->path))
		return;
	NvwalFindSetup(&owner, shared.state.owner);
	if (!same_file(owner.config_file, directory->config_file))
		return;
	NvwalFail(&err, NVWAL_ERROR_REFUSED, "file \"%s\" also configures data directory \"%s\"",
			  directory->config_file, shared.state.owner);
	NvwalDetail(&err, "That directory's newest commits may be only in ring \"%s\".", path);
	NvwalHint(&err, "Give -D that directory.");
	Fail(&err);
}

/* What would still lead the next start to nvwal, and is not ours to change */
static void
say_what_remains(const Directory *directory)
{
	NvwalCluster cluster;

	for (int i = 0; i < directory->options.count; i++)
	{
		if (IsNvwalSetting(&directory->options.settings[i]))
			Say("Leave %s out of the server's command line.", directory->options.settings[i].name);
	}
	if (NvwalFindCluster(&cluster, directory->path) && cluster.server != NULL)
		Say("For pg_ctlcluster to start Debian's server, take \"-p %s\" out of \"%s\".",
			cluster.server, cluster.pg_ctl_file);
}

int
RunDisable(const Arguments *arguments)
{
	Directory *directory = OpenDirectory(arguments);
	NvwalConfig *config = &directory->config;
	const char *own_file = psprintf("%s/postgresql.conf", directory->path);

	/* The next start may come without the last one's config_file. */
	if (directory->config_complete && !same_file(own_file, directory->config_file))
		directory->config_complete =
			NvwalReadConfig(config, own_file, false, &directory->config_error);
	if (!directory->config_complete)
	{
		NvwalHint(&directory->config_error,
				  "If the configuration is kept elsewhere, give -D the directory of "
				  "postgresql.conf, such as /etc/postgresql/%s/main.",
				  PG_MAJORVERSION);
		Fail(&directory->config_error);
	}
	for (int i = 0; i < config->count; i++)
	{
		if (IsNvwalSetting(&config->settings[i]))
			require_writable(config->settings[i].file);
	}

	RequireStopped(directory);
	require_leave_to_lead(directory);
	require_no_fork(directory);
	require_no_other_reader(directory);

	DrainDirectory(directory, arguments->dry_run);
	remove_settings(config, arguments->dry_run);
	if (!arguments->dry_run)
		Say("Stock PostgreSQL can start \"%s\" now.", directory->path);
	say_what_remains(directory);
	return NVWALCTL_OK;
}
