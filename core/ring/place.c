/*
 * place.c
 *	  Where in a data directory a ring may lie.
 *
 * PostgreSQL empties some of its folders at every start, and in the others it
 * removes or misreads files that it does not know.  It leaves strangers alone
 * only at the top of a data directory, in pg_wal, and in folders not its own.
 */
#include "postgres.h"

#include <fnmatch.h>
#include <limits.h>
#include <unistd.h>

#include "common/file_utils.h"
#include "common/relpath.h"
#include "core/ring/marker.h"
#include "core/ring/ownership.h"

/* clang-format off */
static const char *const own_folders[] = {
	"base", "global", "pg_commit_ts", "pg_dynshmem", "pg_logical", "pg_multixact", "pg_notify",
	"pg_replslot", "pg_serial", "pg_snapshots", "pg_stat", "pg_stat_tmp", "pg_subtrans",
	"pg_tblspc", "pg_twophase", "pg_xact", "pg_wal/archive_status", "pg_wal/summaries",
};

/* Patterns for the files that come and go.  One that stays is refused for not being a ring. */
static const char *const own_files[] = {
	"backup_label", "backup_label.old", "backup_manifest", "current_logfiles",
	"current_logfiles.tmp", "logrotate", "postgresql.auto.conf", "postgresql.auto.conf.tmp",
	"postmaster.opts", "postmaster.pid", "promote", "recovery.conf", "recovery.done",
	"recovery.signal", "standby.signal", "tablespace_map", "tablespace_map.old",
	"pg_wal/RECOVERYHISTORY", "pg_wal/RECOVERYXLOG", "pg_wal/xlogtemp.*", "pg_wal/0000[0-9A-F]*",
	("pg_wal/" NVWAL_MARKER_FILE "*"), ("pg_wal/" NVWAL_FORGOTTEN_FILE "*"),
	("pg_wal/" NVWAL_MUST_NOT_LEAD_FILE "*"),
	(PG_TEMP_FILE_PREFIX "*"), ("*/" PG_TEMP_FILE_PREFIX "*"),
};
/* clang-format on */

/* Follow the links in as much of "path" as exists.  "real" holds PATH_MAX bytes. */
static void
resolve(const char *path, char *real)
{
	char whole[PATH_MAX];
	char known[PATH_MAX];

	strlcpy(whole, path, sizeof(whole));
	canonicalize_path(whole);
	strlcpy(known, whole, sizeof(known));
	for (char *end = known + strlen(known); end != NULL; end = strrchr(known, '/'))
	{
		*end = '\0';
		if (realpath(known, real) != NULL)
		{
			strlcat(real, whole + strlen(known), PATH_MAX);
			return;
		}
	}
	strlcpy(real, whole, PATH_MAX);
}

static bool
refuse(const char *ring_path, const char *what, const char *name, NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" %s \"%s\"", ring_path, what, name);
	NvwalDetail(err, "PostgreSQL removes or replaces what it finds there.");
	return NvwalHint(err,
					 "Choose a path outside the data directory, or a name of your own at its top.  "
					 "If a server crashed with this ring, run \"nvwalctl drain\" first.");
}

/* Where the data directory has "name", which may be a link to somewhere else. */
static void
locate(const char *data_directory, const char *name, char *real)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", data_directory, name);
	resolve(path, real);
}

/* Is "ring" in "folder", under a name that matches "pattern" once "prefix" is put before it? */
static bool
is_named(const char *ring, const char *folder, const char *prefix, const char *pattern)
{
	char name[PATH_MAX];

	if (!path_is_prefix_of_path(folder, ring) || strcmp(folder, ring) == 0)
		return false;
	snprintf(name, sizeof(name), "%s%s", prefix, ring + strlen(folder) + 1);
	return fnmatch(pattern, name, 0) == 0;
}

static bool
check_against(const char *ring_path, const char *real_ring, const char *directory, NvwalError *err)
{
	char real[PATH_MAX];
	char wal[PATH_MAX];

	for (size_t i = 0; i < lengthof(own_folders); i++)
	{
		locate(directory, own_folders[i], real);
		if (path_is_prefix_of_path(real, real_ring))
			return refuse(ring_path, "must not lie in PostgreSQL's folder", own_folders[i], err);
	}

	resolve(directory, real);
	locate(directory, "pg_wal", wal);
	for (size_t i = 0; i < lengthof(own_files); i++)
	{
		if (is_named(real_ring, real, "", own_files[i]) ||
			is_named(real_ring, wal, "pg_wal/", own_files[i]))
			return refuse(ring_path, "must not have a name that PostgreSQL uses:", own_files[i],
						  err);
	}
	return true;
}

/* Check against every data directory above "path", whoever runs it. */
static bool
check_ancestors(const char *ring_path, const char *real_ring, const char *path, NvwalError *err)
{
	char directory[PATH_MAX];
	char control[PATH_MAX];
	char *slash;

	strlcpy(directory, path, sizeof(directory));
	while ((slash = strrchr(directory, '/')) != NULL)
	{
		*slash = '\0';
		snprintf(control, sizeof(control), "%s/global/pg_control", directory);
		if (access(control, F_OK) == 0 && !check_against(ring_path, real_ring, directory, err))
			return false;
	}
	return true;
}

static bool
check_real_path(const char *ring_path, const char *real, const char *data_directory,
				NvwalError *err)
{
	if (strstr(real, "/" TABLESPACE_VERSION_DIRECTORY "/") != NULL)
		return refuse(ring_path, "must not lie in a tablespace's folder",
					  TABLESPACE_VERSION_DIRECTORY, err);
	return (data_directory == NULL || check_against(ring_path, real, data_directory, err)) &&
		check_ancestors(ring_path, real, ring_path, err) &&
		check_ancestors(ring_path, real, real, err);
}

/*
 * May a ring be used at this absolute path?  "data_directory" may be NULL, or yet
 * to be filled.  Draining a ring is not using it, and must not depend on this.
 */
bool
NvwalCheckPlace(const char *ring_path, const char *data_directory, NvwalError *err)
{
	char folder[PATH_MAX];
	char entry[PATH_MAX];
	char target[PATH_MAX];

	/* If the ring's own name is a link, then both the link and its target have to last. */
	strlcpy(folder, ring_path, sizeof(folder));
	get_parent_directory(folder);
	resolve(folder, entry);
	strlcat(entry, ring_path + strlen(folder), sizeof(entry));
	resolve(ring_path, target);
	return check_real_path(ring_path, entry, data_directory, err) &&
		check_real_path(ring_path, target, data_directory, err);
}
