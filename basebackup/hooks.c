/*
 * hooks.c
 *	  pg_basebackup --format=nvwal: a plain backup whose WAL streams through a
 *	  new ring.
 */
#include "postgres_fe.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "basebackup/hooks.h"
#include "basebackup/newring.h"
#include "basebackup/source.h"
#include "basebackup/undo.h"
#include "common/file_utils.h"
#include "common/logging.h"
#include "core/frontend/report.h"
#include "core/frontend/signals.h"
#include "core/frontend/walmethod.h"
#include "core/ring/marker.h"
#include "core/ring/rules.h"
#include "streamutil.h"

#define WRITE_BEHIND (8 * NVWAL_MB)

/* About three times as many as there are */
#define MAX_OPTIONS 128

const NvwalBackupExtension *NvwalBackupExtendedBy;

static bool enabled;
static NvwalNewRing new_ring;
static bool source_has_forgotten;
static bool source_must_not_lead;
static int streamer_socket = -1;
static char current_file[MAXPGPATH];
static size_t unwritten_bytes;

/* The room that the backup is known to need */
typedef struct FileSystem
{
	struct FileSystem *next;
	dev_t device;
	uint64 needed;
} FileSystem;

static FileSystem *file_systems;

/* For the signal handler */
static pid_t main_pid;
static const pid_t *streamer_pid;
static int source_socket = -1;
static volatile sig_atomic_t interrupted_by;

void
NvwalBackupPrintOptions(void)
{
	NvwalPrintOptions("the source's, or 1GB");
	printf(_("      --nvwal-overwrite     replace a ring that is already there, and lose any\n"
			 "                            WAL in it\n"));
	printf(_("      --nvwal-replace-own   replace it only if DIRECTORY last used it, in the\n"
			 "                            source's cluster\n"));
}

static struct option *
append_options(struct option *end, const struct option *more)
{
	while (more->name != NULL)
		*end++ = *more++;
	return end;
}

/* getopt_long(), with our options added to pg_basebackup's.  It returns only those. */
int
NvwalBackupGetopt(int argc, char **argv, const char *letters, const struct option *options,
				  int *index)
{
	static const struct option ours[] = {
		NVWAL_LONG_OPTIONS,
		{"nvwal-overwrite", no_argument, NULL, NVWAL_OPTION_OVERWRITE},
		{"nvwal-replace-own", no_argument, NULL, NVWAL_OPTION_REPLACE_OWN},
		{NULL, 0, NULL, 0},
	};
	const NvwalBackupExtension *extension = NvwalBackupExtendedBy;
	struct option all[MAX_OPTIONS] = {0};
	struct option *end = append_options(append_options(all, options), ours);

	if (extension != NULL)
		append_options(end, extension->options);
	for (;;)
	{
		int option;

		*index = -1;
		option = getopt_long(argc, argv, letters, all, index);
		if (option == NVWAL_OPTION_OVERWRITE)
			new_ring.may_replace |= NVWAL_FACT_MAY_OVERWRITE;
		else if (option == NVWAL_OPTION_REPLACE_OWN)
			new_ring.may_replace |= NVWAL_FACT_MAY_REPLACE_OWN;
		else if (!NvwalParseOption(&new_ring.options, option, optarg) &&
				 (extension == NULL ||
				  !extension->take_option(option, *index >= 0 ? all[*index].name : "",
										  &new_ring.options)))
			return option;
	}
}

/* Is this our format?  To the rest of pg_basebackup it is the plain one. */
bool
NvwalBackupParseFormat(const char *name)
{
	enabled = strcmp(name, "n") == 0 || strcmp(name, "nvwal") == 0;
	return enabled;
}

bool
NvwalBackupEnabled(void)
{
	return enabled;
}

void
NvwalBackupCheckOptions(const NvwalBackupRequest *request)
{
	const NvwalOptions *options = &new_ring.options;

	if (!enabled)
	{
		if (options->path != NULL || options->size_mb != 0 || options->emulate || options->memory ||
			new_ring.may_replace != 0)
			pg_fatal("the --nvwal options need --format=nvwal");
		return;
	}
	if (options->path == NULL)
		pg_fatal("--format=nvwal needs --nvwal-path");
	NvwalCheckOptions(options);
	if (request->incremental)
		pg_fatal("--format=nvwal cannot be incremental, because no server starts on such a backup");
	if (NvwalBackupExtendedBy != NULL)
		NvwalBackupExtendedBy->begin(request);
}

/* Returns once the WAL streamer is gone.  Safe in a signal handler. */
static void
stop_streamer(void)
{
	/* Only while it is our child is the process ID sure to be its own. */
	if (*streamer_pid > 0 && waitpid(*streamer_pid, NULL, WNOHANG) == 0)
	{
		kill(*streamer_pid, SIGKILL);
		waitpid(*streamer_pid, NULL, 0);
	}
}

/*
 * Cleaning up is not safe here, and libpq does not return on a signal.  So
 * break whatever pg_basebackup may be waiting for, and let it fail in silence.
 */
static void
interrupt(int signal_number)
{
	int saved_errno = errno;

	if (getpid() != main_pid)
		_exit(1);
	if (source_socket >= 0)
	{
		interrupted_by = signal_number;
		pg_logging_set_level(PG_LOG_OFF);
		shutdown(source_socket, SHUT_RDWR);
		stop_streamer();
	}
	errno = saved_errno;
}

/* Nothing has been made yet.  "streamer" will hold the WAL streamer's process ID. */
void
NvwalBackupConnected(const pid_t *streamer)
{
	if (!enabled)
		return;
	NvwalCheckSource(conn);
	new_ring.system_identifier = NvwalSourceSystemIdentifier(conn);
	if (new_ring.options.size_mb == 0)
		new_ring.options.size_mb = NvwalSourceRingSize(conn);
	source_has_forgotten = NvwalSourceStatusHas(conn, "\"forgotten\": true");
	source_must_not_lead = NvwalSourceStatusHas(conn, "\"may_lead\": false");

	NvwalUndoBegin();
	main_pid = getpid();
	streamer_pid = streamer;

	/* A copy, whose number cannot pass to another file when libpq closes its own */
	source_socket = dup(PQsocket(conn));
	if (source_socket < 0)
		pg_fatal("could not duplicate socket: %m");
	NvwalCatchInterrupts(interrupt);
}

void
NvwalBackupUsesDirectory(const char *path)
{
	if (enabled)
		NvwalUndoNoteDirectory(path);
}

static FileSystem *
find_file_system(dev_t device)
{
	FileSystem *entry;

	for (entry = file_systems; entry != NULL; entry = entry->next)
	{
		if (entry->device == device)
			return entry;
	}
	entry = pg_malloc(sizeof(FileSystem));
	*entry = (FileSystem){.next = file_systems, .device = device};
	file_systems = entry;
	return entry;
}

/* Exit unless "bytes" fit, beside what was already asked of that file system. */
static void
require_room(const char *directory, uint64 bytes)
{
	struct stat st;
	struct statvfs space;
	FileSystem *file_system;
	uint64 available;

	if (stat(directory, &st) != 0 || statvfs(directory, &space) != 0)
		pg_fatal("could not find the free space in \"%s\": %m", directory);
	file_system = find_file_system(st.st_dev);
	file_system->needed += bytes;
	available = (uint64) space.f_bavail * space.f_frsize;

	/* A file system with no fixed size reports none at all. */
	if (space.f_blocks == 0 || file_system->needed <= available)
		return;
	pg_log_error("not enough room for the backup in \"%s\"", directory);
	pg_log_error_detail("It needs " UINT64_FORMAT
						" MB on that file system, which has " UINT64_FORMAT " MB free.",
						(file_system->needed + NVWAL_MB - 1) / NVWAL_MB, available / NVWAL_MB);
	pg_log_error_hint("Free some space.  If the file system compresses, skip this check with "
					  "--no-estimate-size.");
	exit(1);
}

/* The directories exist.  "wal_directory" is NULL unless it lies elsewhere. */
void
NvwalBackupPrepare(const char *data_directory, const char *wal_directory)
{
	if (!enabled)
		return;
	new_ring.data_directory = data_directory;
	new_ring.segment_size = WalSegSz;
	NvwalNewRingReserve(&new_ring);

	/* The least WAL that a backup has; how much more will come, nobody knows. */
	require_room(wal_directory != NULL ? wal_directory : data_directory, WalSegSz);
}

/* -R appends "contents", or NULL, to a file whose last line may lack its newline. */
void
NvwalBackupRecoveryConfig(struct PQExpBufferData *contents)
{
	char *text;

	if (!enabled || contents == NULL)
		return;
	text = pg_strdup(contents->data);
	printfPQExpBuffer(contents, "\n%s", text);
	if (PQExpBufferBroken(contents))
		pg_fatal("out of memory");
	pg_free(text);
}

/* "kilobytes" is the source's estimate, and empty if it made none. */
void
NvwalBackupNeedsRoom(const char *directory, const char *kilobytes)
{
	if (enabled)
		require_room(directory, strtou64(kilobytes, NULL, 10) * 1024);
}

void
NvwalBackupCreatedSlot(const char *name)
{
	if (enabled)
		NvwalUndoNote(NVWAL_UNDO_SLOT, name);
}

/* The WAL streamer is about to be forked, and to take over "wal_socket". */
void
NvwalBackupStart(int wal_socket)
{
	streamer_socket = wal_socket;
	if (interrupted_by != 0)
		exit(1);
	if (enabled)
		NvwalNewRingFormat(&new_ring);
}

/* For the WAL streamer, in our format only. */
struct WalWriteMethod *
NvwalBackupWalMethod(const char *wal_directory)
{
	/* An orphan would stream on for ever, and keep the ring locked. */
	NvwalDieWithParent(main_pid, SIGKILL);

	/* Each segment is drained as it is closed, and pg_basebackup syncs everything at the end. */
	return NvwalCreateWalMethod(&new_ring.ring, wal_directory, false);
}

/* "path" is NULL after the last file. */
void
NvwalBackupNextFile(const char *path)
{
	strlcpy(current_file, path != NULL ? path : "", sizeof(current_file));
	unwritten_bytes = 0;
}

/* Have the disk write a large file while it arrives, and not all in the final sync. */
void
NvwalBackupWriteBehind(size_t received)
{
	unwritten_bytes += received;
	if (!enabled || unwritten_bytes < WRITE_BEHIND)
		return;
	(void) pre_sync_fname(current_file, false);
	unwritten_bytes = 0;
}

/* The copy lacks whatever its source lacks, and the files that say so are not sent. */
static void
inherit_forgetting(void)
{
	char *wal_directory = psprintf("%s/pg_wal", new_ring.data_directory);
	NvwalError err;

	if ((source_has_forgotten && !NvwalSetForgotten(wal_directory, &err)) ||
		(source_must_not_lead && !NvwalForbidLeading(wal_directory, &err)))
		NvwalFatal(&err);
	pg_free(wal_directory);
}

/* All files and WAL are there, and about to be synced. */
void
NvwalBackupReceived(void)
{
	if (!enabled)
		return;

	/* With -X fetch or -X none, nothing has needed the ring yet. */
	if (streamer_socket < 0)
		NvwalNewRingFormat(&new_ring);
	NvwalNewRingConfigure(&new_ring);
	inherit_forgetting();
}

void
NvwalBackupSucceeded(void)
{
	if (interrupted_by != 0)
		exit(1);
	if (enabled)
		NvwalNewRingSeal(&new_ring);
}

/* At exit.  Returns true if this has taken care of the directories. */
bool
NvwalBackupFailed(bool keep_directories)
{
	if (source_socket < 0)
		return false;

	/* From here on, signals change nothing. */
	source_socket = -1;
	if (interrupted_by != 0)
	{
		pg_logging_set_level(PG_LOG_INFO);
		pg_log_error("interrupted");
	}
	stop_streamer();

	/* Our copy of this socket would keep the slot in use. */
	if (streamer_socket >= 0)
		close(streamer_socket);
	if (new_ring.ring.medium.path[0] != '\0')
		NvwalMediumClose(&new_ring.ring.medium);
	NvwalUndo(keep_directories);
	if (interrupted_by != 0)
		NvwalDieOf(interrupted_by);
	return true;
}
