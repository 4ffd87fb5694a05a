/*
 * directory.c
 *	  Finding a data directory, its configuration, its ring and its server.
 */
#include "postgres_fe.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "core/frontend/cluster.h"
#include "core/frontend/options.h"
#include "core/ring/config.h"
#include "core/ring/files.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"

static char *
real_path(const char *path)
{
	char *real = realpath(path, NULL);
	NvwalError err;

	if (real != NULL)
		return real;
	NvwalFail(&err, NVWAL_ERROR_SYSTEM, "could not use \"%s\" as a data directory: %m", path);
	Fail(&err);
}

static bool
has_control_file(const char *path)
{
	return access(psprintf("%s/global/pg_control", path), R_OK) == 0;
}

pg_noreturn static void
not_a_data_directory(const char *path)
{
	NvwalError err;

	NvwalFail(&err, NVWAL_ERROR_SYSTEM, "could not use \"%s\" as a data directory: %m", path);
	NvwalDetail(&err, "Its file \"global/pg_control\" cannot be read.");
	if (access(psprintf("%s/%s", path, NVWAL_MARKER_FILE), F_OK) == 0)
		NvwalHint(&err, "If it is nvwal-receivewal's, run: nvwal-receivewal -D \"%s\" --drain",
				  path);
	Fail(&err);
}

/* -D means what it means to the server.  What it leads to may be no data directory. */
Directory *
LocateDirectory(const Arguments *arguments)
{
	Directory *directory = pg_malloc0_object(Directory);
	NvwalCluster cluster;
	NvwalSetup setup;

	NvwalFindSetup(&setup, arguments->directory);
	if (access(setup.config_file, F_OK) != 0 && NvwalFindCluster(&cluster, setup.data_directory))
		NvwalFindSetup(&setup, cluster.config_file);
	directory->path = real_path(setup.data_directory);
	directory->wal_path = psprintf("%s/pg_wal", directory->path);
	directory->config_file = setup.config_file;
	directory->config = setup.config;
	directory->options = setup.options;
	directory->config_complete = setup.complete;
	directory->config_error = setup.error;
	if (arguments->ring_path != NULL)
		directory->given_ring = NvwalResolvePath(arguments->ring_path, directory->path);
	return directory;
}

void
RequireDataDirectory(const Directory *directory)
{
	if (!has_control_file(directory->path))
		not_a_data_directory(directory->path);
}

Directory *
OpenDirectory(const Arguments *arguments)
{
	Directory *directory = LocateDirectory(arguments);

	RequireDataDirectory(directory);
	return directory;
}

/* As written for the next start, or "". */
const char *
ConfiguredValue(const Directory *directory, const char *name)
{
	const NvwalSetting *option = NvwalFindSetting(&directory->options, name);

	return option != NULL ? option->value : NvwalConfigValue(&directory->config, name);
}

/* Of a Boolean setting that is valid.  Any unique prefix of a word stands for it. */
bool
MeansOn(const char *value)
{
	return (value[0] != '\0' && strchr("1tTyY", value[0]) != NULL) ||
		pg_strcasecmp(value, "on") == 0;
}

/* The ring that a start would open, or NULL. */
const char *
ConfiguredRing(const Directory *directory)
{
	const char *path = ConfiguredValue(directory, "nvwal_path");

	if (directory->given_ring != NULL)
		return directory->given_ring;
	return path[0] != '\0' ? NvwalResolvePath(path, directory->path) : NULL;
}

/* Would that be a memory ring? */
bool
ConfiguredForMemory(const Directory *directory)
{
	return ConfiguredRing(directory) != NULL && MeansOn(ConfiguredValue(directory, "nvwal_memory"));
}

/* Or an emulated one, if its memory is not saved? */
bool
ConfiguredForTrial(const Directory *directory)
{
	return MeansOn(ConfiguredValue(directory, "nvwal_emulate"));
}

/* The marker knows of the ring that is in use, and the settings only of the next. */
bool
HasMemoryRing(const Directory *directory)
{
	NvwalMarker marker;
	NvwalError ignored;
	bool found;

	return NvwalMarkerRead(directory->wal_path, &marker, &found, &ignored) && found
		? marker.memory
		: ConfiguredForMemory(directory);
}

/*
 * Where to look for the directory's ring, or NULL.  The setting is right if the
 * ring or the directory has moved; the marker is right if the setting has been
 * dropped or changed.
 */
const char *
FindRing(const Directory *directory)
{
	const char *configured = ConfiguredRing(directory);
	NvwalShared shared;
	NvwalRing ring = {.shared = &shared};
	NvwalMarker marker;
	NvwalError ignored;
	bool found;

	if (directory->given_ring != NULL)
		return directory->given_ring;
	if (!NvwalMarkerRead(directory->wal_path, &marker, &found, &ignored) || !found ||
		(configured != NULL && NvwalPeekRingAt(&ring, configured, &marker)))
		return configured;
	return pg_strdup(marker.ring_path);
}

/* Are we the server's user? */
bool
WeOwn(const Directory *directory)
{
	struct stat st;

	return stat(directory->path, &st) == 0 && st.st_uid == geteuid();
}

/* The process in a directory's postmaster.pid, or 0; and the path on its second line. */
static pid_t
read_pid_file(const char *path, char **server_directory)
{
	char text[2 * MAXPGPATH] = {0};
	char *rest = text;
	NvwalError ignored;

	NvwalReadFile(psprintf("%s/postmaster.pid", path), text, sizeof(text) - 1, 0, &ignored);
	strsep(&rest, "\n");
	*server_directory = pg_strdup(rest != NULL ? strsep(&rest, "\n") : "");

	/* A single-user server writes its process ID negated. */
	return abs(atoi(text));
}

/* Another user's process cannot be the server of a directory of ours. */
static bool
process_exists(const Directory *directory, pid_t pid)
{
	return pid != 0 && (kill(pid, 0) == 0 || (errno == EPERM && !WeOwn(directory)));
}

/* Is postmaster.pid that of a server running elsewhere?  If so, fill in "err". */
bool
HasCopiedPidFile(const Directory *directory, NvwalError *err)
{
	char *source;
	char *ignored;
	pid_t pid = read_pid_file(directory->path, &source);

	if (!process_exists(directory, pid) || NvwalSameDirectory(source, directory->path) ||
		read_pid_file(source, &ignored) != pid)
		return false;
	NvwalFail(err, NVWAL_ERROR_REFUSED, "file \"%s/postmaster.pid\" was copied from \"%s\"",
			  directory->path, source);
	NvwalHint(err, "Remove it.  Until then, pg_ctl takes that directory's server for this one's.");
	return true;
}

/* The process in postmaster.pid, if it exists and is this directory's; else 0. */
pid_t
RunningServer(const Directory *directory)
{
	char *ignored;
	NvwalError copied;
	pid_t pid = read_pid_file(directory->path, &ignored);

	return process_exists(directory, pid) && !HasCopiedPidFile(directory, &copied) ? pid : 0;
}

void
RequireStopped(const Directory *directory)
{
	pid_t pid = RunningServer(directory);
	NvwalError err;

	if (HasCopiedPidFile(directory, &err))
		Fail(&err);
	if (pid == 0)
		return;
	NvwalFail(&err, NVWAL_ERROR_REFUSED, "a server (PID %d) is running in \"%s\"", (int) pid,
			  directory->path);
	NvwalHint(&err, "Stop it first.");
	Fail(&err);
}

/* See to it that the server can use the files that we make. */
void
PrepareToWrite(const Directory *directory)
{
	struct stat st;
	NvwalError err;

	if (!WeOwn(directory) || stat(directory->path, &st) != 0)
	{
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "directory \"%s\" belongs to another user",
				  directory->path);
		NvwalHint(&err, "Run this as the user who owns it.");
		Fail(&err);
	}
	SetDataDirectoryCreatePerm((int) st.st_mode);
	umask(pg_mode_mask);
}
