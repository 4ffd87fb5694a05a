/*
 * ownfiles.c
 *	  Keeping a server's own files out of pg_rewind's way.
 *
 * pg_rewind makes the whole directory like the primary's: configuration, keys,
 * logs, the marker, and a ring that lies inside.  No list of those would be
 * complete, so this lists the cluster's data, and takes all else at the top of
 * the data directory and of pg_wal to be the server's own.
 *
 * Each step may be cut short and repeated.
 */
#include "postgres_fe.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "tools/nvwalctl/rejoin/ownfiles.h"
#include "tools/nvwalctl/rejoin/steps.h"

#define ASIDE WORK_FOLDER "/own"

static const char *const places[] = {".", XLOGDIR};

/* clang-format off */
static const char *const cluster_data[] = {
	"PG_VERSION", "backup_label", "backup_manifest", "tablespace_map", "postmaster.pid",
	"base", "global", "pg_commit_ts", "pg_dynshmem", "pg_logical", "pg_multixact", "pg_notify",
	"pg_replslot", "pg_serial", "pg_snapshots", "pg_stat", "pg_stat_tmp", "pg_subtrans",
	"pg_tblspc", "pg_twophase", "pg_wal", "pg_xact", "archive_status", "summaries", WORK_FOLDER,
};
/* clang-format on */

static bool
leads_into(const char *link, const char *folder)
{
	char *target = realpath(link, NULL);
	bool inside = target != NULL && path_is_prefix_of_path(folder, target);

	free(target);
	return inside;
}

/* A tablespace, or pg_wal, may have been put inside the data directory. */
static bool
holds_cluster_data(const char *data_directory, const char *path)
{
	char *tablespaces = PathIn(data_directory, "pg_tblspc");
	bool holds = leads_into(PathIn(data_directory, XLOGDIR), path);

	for (SimpleStringListCell *name = NamesIn(tablespaces).head; name; name = name->next)
		holds |= leads_into(PathIn(tablespaces, name->val), path);
	return holds;
}

static bool
is_own(const char *data_directory, const char *name)
{
	for (size_t i = 0; i < lengthof(cluster_data); i++)
	{
		if (strcmp(name, cluster_data[i]) == 0)
			return false;
	}
	return !IsXLogFileName(name) && !IsPartialXLogFileName(name) && !IsTLHistoryFileName(name) &&
		!IsBackupHistoryFileName(name) &&
		!holds_cluster_data(data_directory, PathIn(data_directory, name));
}

static void
for_each_own_file(const char *data_directory, void (*act)(const char *folder, const char *name))
{
	for (size_t i = 0; i < lengthof(places); i++)
	{
		char *folder = PathIn(data_directory, places[i]);

		canonicalize_path(folder);
		for (SimpleStringListCell *name = NamesIn(folder).head; name; name = name->next)
		{
			if (is_own(data_directory, name->val))
				act(folder, name->val);
		}
	}
}

static void
sync_places(const char *data_directory)
{
	for (size_t i = 0; i < lengthof(places); i++)
	{
		char *folder = PathIn(data_directory, places[i]);

		SyncFolder(PathIn(folder, ASIDE));
		SyncFolder(folder);
	}
}

static void
require_movable(const char *folder, const char *name)
{
	char *path = PathIn(folder, name);
	struct stat parent = {0};
	struct stat st = {0};

	Must(stat(folder, &parent) == 0 && lstat(path, &st) == 0, "stat", path);
	if (S_ISDIR(st.st_mode) && (st.st_dev != parent.st_dev || access(path, R_OK | W_OK) != 0))
		Decline(psprintf("\"%s\" cannot be kept out of pg_rewind's way", path),
				"It is a mount point, or this user may not read and write it.",
				"Move it elsewhere, and leave a symbolic link if one is needed.");
}

void
RequireMovableFiles(const char *data_directory)
{
	for_each_own_file(data_directory, require_movable);
}

/* Only while no file is aside */
void
RemoveWorkFolders(const char *data_directory)
{
	for (size_t i = 0; i < lengthof(places); i++)
		RemovePath(psprintf("%s/%s/" WORK_FOLDER, data_directory, places[i]));
}

void
MakeWorkFolders(const char *data_directory)
{
	for (size_t i = 0; i < lengthof(places); i++)
	{
		PutFolder(psprintf("%s/%s/" WORK_FOLDER, data_directory, places[i]));
		PutFolder(psprintf("%s/%s/" ASIDE, data_directory, places[i]));
	}
}

static void
move(const char *name, const char *from, const char *to)
{
	Must(rename(PathIn(from, name), PathIn(to, name)) == 0, "move", PathIn(from, name));
}

static void
set_aside(const char *folder, const char *name)
{
	move(name, folder, PathIn(folder, ASIDE));
}

void
SetOwnFilesAside(const char *data_directory)
{
	for_each_own_file(data_directory, set_aside);
	sync_places(data_directory);
}

static void
remove_copy(const char *folder, const char *name)
{
	RemovePath(PathIn(folder, name));
}

/* While the server's own files are aside, any others are the primary's own. */
void
RemoveCopiedFiles(const char *data_directory)
{
	for_each_own_file(data_directory, remove_copy);
	sync_places(data_directory);
}

void
PutOwnFilesBack(const char *data_directory)
{
	for (size_t i = 0; i < lengthof(places); i++)
	{
		char *folder = PathIn(data_directory, places[i]);
		char *aside = PathIn(folder, ASIDE);

		for (SimpleStringListCell *name = NamesIn(aside).head; name; name = name->next)
			move(name->val, aside, folder);
	}
	sync_places(data_directory);
}
