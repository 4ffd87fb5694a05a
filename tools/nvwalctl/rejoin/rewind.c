/*
 * rewind.c
 *	  Running pg_rewind so that it can be cut short and run again.
 *
 * pg_rewind reads the server's WAL from a checkpoint before the fork, copies the
 * pages that it names from the primary, and has replay begin at that checkpoint.
 * It is shown a server that left the shared history just after the checkpoint
 * that fork.c chose, for a timeline that nobody uses, and that stopped cleanly at
 * the end of its WAL.  That has three effects:
 *
 * - Two timelines of one number are not taken for the same.
 * - A crashed server needs no recovery.  The checkpoint was completed, so every
 *	 page that recovery would change is copied or replayed anyway.
 * - pg_rewind, which destroys the WAL that it reads, gets only links to it.
 *
 * From BeginRewind() to AllowStart(), PG_VERSION keeps any server from starting:
 * it is the only file that all of them check and that pg_rewind leaves alone.
 */
#include "postgres_fe.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "common/controldata_utils.h"
#include "common/hashfn.h"
#include "common/logging.h"
#include "core/ring/files.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/rejoin/rejoin.h"
#include "tools/nvwalctl/steps.h"

#define UNUSED_TIMELINE 0xFFFFFFFEU
#define UNUSED_TIMELINE_PREFIX "FFFFFFFE"

/*
 * There is one in the data directory and one in pg_wal, which may be on another
 * file system.  pg_rewind removes or overwrites every path but those that have
 * ".DS_Store" in them, and the directory's parent may not be ours to write to.
 */
#define WORK_FOLDER "nvwal_rejoin.DS_Store"
#define PLAN_FILE WORK_FOLDER "/plan"
#define WAL_TO_SHOW XLOGDIR "/" WORK_FOLDER "/show"
#define WAL_TO_REPLAY XLOGDIR "/" WORK_FOLDER "/replay"

/* A server quotes the first word in its refusal. */
#define BARRED_VERSION "0-(unfinished:run-nvwalctl-rejoin-again)\n"

typedef enum RewindStep
{
	SETTING_ASIDE = 1,
	REWINDING,
	PUTTING_BACK,
} RewindStep;

/* The rewind is unfinished for as long as this is on disk. */
typedef struct RewindPlan
{
	RewindStep step;
	TimeLineID primary_timeline;
	uint64 primary_history;	 /* a hash */
	ControlFileData control; /* to show to pg_rewind */
} RewindPlan;

/*
 * The server's own files
 *
 * pg_rewind makes the whole directory like the primary's: configuration, keys,
 * logs, the marker, and a ring that lies inside.  No list of those would be
 * complete, so this lists the cluster's data, and takes all else at the top of
 * the data directory and of pg_wal to be the server's own.  Each step may be cut
 * short and repeated.
 */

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
static void
remove_work_folders(const char *data_directory)
{
	for (size_t i = 0; i < lengthof(places); i++)
		RemovePath(psprintf("%s/%s/" WORK_FOLDER, data_directory, places[i]));
}

static void
make_work_folders(const char *data_directory)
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

static void
set_own_files_aside(const char *data_directory)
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
static void
remove_copied_files(const char *data_directory)
{
	for_each_own_file(data_directory, remove_copy);
	sync_places(data_directory);
}

static void
put_own_files_back(const char *data_directory)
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

/*
 * The rewind
 */

const char *
FindPgRewind(const char *argv0)
{
	static char program[MAXPGPATH];

	if (find_other_exec(argv0, "pg_rewind", "pg_rewind (PostgreSQL) " PG_VERSION "\n", program) < 0)
		Decline("could not find a pg_rewind of this version beside nvwalctl", NULL,
				"Install nvwal again.");
	if (geteuid() == 0)
		Decline("pg_rewind cannot be run as root", NULL, "Run this as the server's user.");
	return program;
}

static uint64
hash_history(const History *history)
{
	return hash_bytes_extended((const unsigned char *) history->text, (int) strlen(history->text),
							   0);
}

static void
record_step(const char *data_directory, RewindPlan *plan, RewindStep step)
{
	plan->step = step;
	PutFile(PathIn(data_directory, PLAN_FILE), plan, sizeof(*plan));
}

static RewindPlan
read_plan(const char *data_directory)
{
	char *path = PathIn(data_directory, PLAN_FILE);
	RewindPlan plan = {0};
	NvwalError err;
	ssize_t length = NvwalReadFile(path, &plan, sizeof(plan), 0, &err);

	if (length < 0)
		Fail(&err);
	if (length != sizeof(plan) || plan.step < SETTING_ASIDE || plan.step > PUTTING_BACK)
		Decline(psprintf("file \"%s\" is damaged", path),
				"The server's own files may be in the folder \"own\" beside it.", REBUILD_HINT);
	return plan;
}

bool
RewindIsUnfinished(const char *data_directory)
{
	return PathExists(PathIn(data_directory, PLAN_FILE));
}

static History
history_to_show(const Fork *fork)
{
	const TimeLineHistoryEntry *entry = fork->own->history.entries;
	char *text = "";

	for (; !XLogRecPtrIsInvalid(entry->end) && entry->end <= fork->checkpoint_start; entry++)
		text = psprintf("%s%u\t%X/%X\n", text, entry->tli, LSN_FORMAT_ARGS(entry->end));
	text = psprintf("%s%u\t%X/%X\n", text, entry->tli, LSN_FORMAT_ARGS(fork->checkpoint_end));
	return ParseHistory(text, UNUSED_TIMELINE, WORK_FOLDER);
}

static void
save_wal_to_show(const Directory *directory, const Fork *fork)
{
	char *folder = PathIn(directory->path, WAL_TO_SHOW);
	History history = history_to_show(fork);
	int size = fork->own->segment_size;

	PutFolder(folder);
	for (XLogSegNo segno = fork->checkpoint_start / size; segno <= (fork->end - 1) / size; segno++)
	{
		char *path = PathIn(folder, SegmentOfHistory(&history, segno, size));

		Must(SaveOwnSegment(directory, fork, segno, path), "create file", path);
	}
	PutFile(PathIn(folder, HistoryFileName(UNUSED_TIMELINE)), history.text, strlen(history.text));
}

/* Save all that FinishRewind() needs.  Until the plan is there, nothing has been destroyed. */
void
BeginRewind(const Directory *directory, const ControlFileData *control, const Fork *fork,
			XLogRecPtr slot_start)
{
	char *replay = PathIn(directory->path, WAL_TO_REPLAY);
	RewindPlan plan = {
		.primary_timeline = NewestTimeline(&fork->theirs->history),
		.primary_history = hash_history(&fork->theirs->history),
		.control = *control,
	};

	/* With "in recovery", pg_ctl would report a refused start as a success. */
	plan.control.state = DB_SHUTDOWNED;
	plan.control.minRecoveryPoint = fork->end;
	plan.control.minRecoveryPointTLI = UNUSED_TIMELINE;

	remove_work_folders(directory->path);
	make_work_folders(directory->path);
	save_wal_to_show(directory, fork);
	PutFolder(replay);
	SecureWalToCatchUp(directory, fork, slot_start, replay);

	PutFile(PathIn(directory->path, "PG_VERSION"), BARRED_VERSION, strlen(BARRED_VERSION));
	record_step(directory->path, &plan, SETTING_ASIDE);
}

/* Pages that were copied from one primary may be beyond the next one's fork. */
void
RequireSamePrimary(const char *data_directory, const Primary *primary)
{
	RewindPlan plan = read_plan(data_directory);
	History history = HistoryOfPrimary(primary);

	if (NewestTimeline(&history) != plan.primary_timeline ||
		hash_history(&history) != plan.primary_history)
		Decline(psprintf("%s is not the primary from which the rewind began", primary->name),
				psprintf("That was on timeline %u.  This server's own files are in \"%s\".",
						 plan.primary_timeline, PathIn(data_directory, WORK_FOLDER)),
				"Name that primary in --from." OR_REBUILD_HINT);
}

static bool
is_of_unused_timeline(const char *name)
{
	return strncmp(name, UNUSED_TIMELINE_PREFIX, strlen(UNUSED_TIMELINE_PREFIX)) == 0;
}

static void
copy_segment(const char *from, const char *to, size_t size)
{
	char *bytes = pg_malloc(size);
	NvwalError ignored;

	Must(NvwalReadFile(from, bytes, size, 0, &ignored) == size, "read file", from);
	PutFile(to, bytes, size);
	pg_free(bytes);
}

/*
 * Fill pg_wal from a saved folder.  pg_rewind writes into a file that the primary
 * has too, so before it runs, such a file is copied and not linked.
 */
static void
fill_wal(const char *data_directory, const char *saved, const RewindPlan *plan, bool rewound)
{
	char *folder = PathIn(data_directory, saved);

	for (SimpleStringListCell *name = NamesIn(folder).head; name; name = name->next)
	{
		char *from = PathIn(folder, name->val);
		char *to = psprintf("%s/" XLOGDIR "/%s", data_directory, name->val);

		RemovePath(to);
		if (rewound || is_of_unused_timeline(name->val))
			Must(link(from, to) == 0, "create link", to);
		else
			copy_segment(from, to, plan->control.xlog_seg_size);
	}
}

static void
remove_wal(const char *data_directory, bool (*is_to_go)(const char *name))
{
	char *folder = PathIn(data_directory, XLOGDIR);

	for (SimpleStringListCell *name = NamesIn(folder).head; name; name = name->next)
	{
		if (is_to_go(name->val))
			RemovePath(PathIn(folder, name->val));
	}
}

/* Anyone can read a command line, so the password goes in the environment. */
static void
run_pg_rewind(const char *program, const char *data_directory, const Primary *primary)
{
	char *target = psprintf("--target-pgdata=%s", data_directory);
	char *source = psprintf("--source-server=%s%s%s", ConninfoText(primary->options, false),
							ConninfoOfServer(primary->connection),
							ConninfoPair("dbname", PQdb(primary->connection)));
	const char *password = OptionValue(primary->options, "password");
	int status = -1;
	pid_t pid;

	fflush(NULL);
	pid = fork();
	if (pid == 0)
	{
		/* It must not outlive us, nor write into our JSON. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(STDERR_FILENO, STDOUT_FILENO);
		if (password != NULL)
			setenv("PGPASSWORD", password, 1);
		execl(program, program, "--no-ensure-shutdown", "--progress", target, source, NULL);
		_exit(127);
	}
	Must(pid > 0 && waitpid(pid, &status, 0) == pid, "run", program);
	if (status != 0)
		Decline(psprintf("pg_rewind failed: %s", wait_result_to_str(status)),
				"No server can start in the directory until the rewind is finished.",
				"Put right what pg_rewind has reported, and run this command again.");
}

static void
rewind_from_start(const char *data_directory, const Primary *primary, const char *program,
				  RewindPlan *plan)
{
	/* Some of these are links to the saved WAL, and none would survive pg_rewind. */
	remove_wal(data_directory, IsXLogFileName);
	fill_wal(data_directory, WAL_TO_SHOW, plan, false);
	update_controlfile(data_directory, &plan->control, true);

	run_pg_rewind(program, data_directory, primary);

	remove_wal(data_directory, is_of_unused_timeline);
	fill_wal(data_directory, WAL_TO_REPLAY, plan, true);
	remove_copied_files(data_directory);
}

/* Each step is durable before the plan names the next, and is repeated if it was cut short. */
void
FinishRewind(const char *data_directory, const Primary *primary, const char *program)
{
	RewindPlan plan = read_plan(data_directory);
	NvwalError err;

	if (plan.step == SETTING_ASIDE)
	{
		set_own_files_aside(data_directory);
		record_step(data_directory, &plan, REWINDING);
	}
	if (plan.step == REWINDING)
	{
		pg_log_info("rewinding; pg_rewind takes the last shared checkpoint for the fork");
		rewind_from_start(data_directory, primary, program, &plan);
		record_step(data_directory, &plan, PUTTING_BACK);
	}
	put_own_files_back(data_directory);
	if (!NvwalRemoveFile(PathIn(data_directory, PLAN_FILE), &err))
		Fail(&err);
}

static bool
start_is_barred(const char *data_directory)
{
	char *path = PathIn(data_directory, "PG_VERSION");
	const char *version = access(path, R_OK) == 0 ? TextOfFile(path) : NULL;

	return version != NULL && strcmp(version, BARRED_VERSION) == 0;
}

bool
CheckStartNotBarred(const char *data_directory, NvwalError *err)
{
	if (!start_is_barred(data_directory))
		return true;
	NvwalFail(err, NVWAL_ERROR_REFUSED, "a rewind of \"%s\" is unfinished",
			  make_absolute_path(data_directory));
	return NvwalHint(err, "Run \"nvwalctl rejoin\" again, unless it is still running.");
}

/* The last step of any rejoin, since an earlier one may have been killed just before it. */
void
AllowStart(const char *data_directory)
{
	char *path = PathIn(data_directory, "PG_VERSION");

	remove_work_folders(data_directory);
	if (start_is_barred(data_directory))
		PutFile(path, PG_MAJORVERSION "\n", strlen(PG_MAJORVERSION "\n"));
}
