/*
 * main.c
 *	  nvwal-basebackup: a standby that is ready to start, in one command.
 *
 * This is pg_basebackup --format=nvwal, linked with a step before the copy and two
 * after it.  pg_basebackup's parser reads the command line, and then calls
 * build_standby().  The copy runs in a child process, so that whatever kills that,
 * somebody is left to clean up.
 */
#include "postgres_fe.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "basebackup/nvwal-basebackup/standby.h"
#include "basebackup/undo.h"
#include "common/logging.h"
#include "core/frontend/signals.h"
#include "fe_utils/option_utils.h"
#include "streamutil.h"

/* --help lists these.  Any other failure is 1. */
#define EXIT_NOT_VERIFIED 2
#define EXIT_NOT_CLEANED_UP 3

Standby standby;

static bool must_clean_up;
static volatile sig_atomic_t child;
static volatile sig_atomic_t interrupted_by;

/* The path of a program that was installed with us. */
char *
FindProgram(const char *name)
{
	char *version = psprintf("%s (PostgreSQL) %s\n", name, PG_VERSION);
	char path[MAXPGPATH];

	if (find_other_exec(standby.argv0, name, version, path) != 0)
		pg_fatal("program \"%s\" of PostgreSQL %s is not in the same directory as \"%s\"", name,
				 PG_VERSION, standby.argv0);
	pg_free(version);
	return pg_strdup(path);
}

/* A second signal is for a child that is stuck. */
static void
interrupt(int signal_number)
{
	int saved_errno = errno;

	if (child > 0)
		kill(child, interrupted_by == 0 ? SIGTERM : SIGKILL);
	interrupted_by = signal_number;
	errno = saved_errno;
}

static void
clean_up(void)
{
	if (!must_clean_up)
		return;
	if (!NvwalUndo(standby.backup.keep_directories))
		_exit(EXIT_NOT_CLEANED_UP);
	if (interrupted_by != 0)
		NvwalDieOf(interrupted_by);
}

/* From now on, a signal only makes await_child() fail, and any exit undoes the backup. */
static void
begin_to_supervise(void)
{
	NvwalUndoBegin();
	must_clean_up = true;
	atexit(clean_up);

	/* Inherit our children's orphans, so that we can wait for them too. */
	(void) prctl(PR_SET_CHILD_SUBREAPER, 1);
	pqsignal(SIGCHLD, SIG_DFL);
	NvwalCatchInterrupts(interrupt);
}

/* Returns true in the child.  Signals are held back until the handler knows whom to pass them to.
 */
static bool
become_child(const char *name)
{
	pid_t parent = getpid();
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	fflush(NULL);
	child = interrupted_by == 0 ? fork() : -1;
	if (child < 0 && interrupted_by == 0)
		pg_log_error("could not run \"%s\": %m", name);
	if (child == 0)
	{
		must_clean_up = false;
		NvwalCatchInterrupts(SIG_DFL);
		NvwalDieWithParent(parent, SIGTERM);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	return child == 0;
}

/* Wait until it and all its descendants are gone.  If it has failed, the reason has been printed.
 */
static bool
await_child(const char *name)
{
	int status = 0;

	if (child < 0)
		return false;
	if (waitpid(child, &status, 0) < 0)
		pg_fatal("could not wait for \"%s\": %m", name);
	child = 0;
	while (wait(NULL) > 0)
		;

	if (WIFSIGNALED(status) && interrupted_by == 0)
		pg_log_error("%s failed: %s", name, wait_result_to_str(status));
	return status == 0 && interrupted_by == 0;
}

static bool
verify(const char *program)
{
	if (become_child(program))
	{
		/* It passes the path on through a shell, so give it one that needs no quoting. */
		if (chdir(standby.backup.data_directory) == 0)
			execl(program, program, *standby.backup.progress ? "--progress" : "--quiet", ".",
				  standby.backup.has_wal ? NULL : "--no-parse-wal", NULL);
		pg_log_error("could not run \"%s\": %m", program);
		_exit(1);
	}
	if (await_child(program))
		return true;
	pg_log_error(interrupted_by != 0 ? "interrupted" : "the copy failed verification");
	return false;
}

/* NvwalBackupExtension's begin().  Only the child that is to make the copy returns. */
static void
build_standby(const NvwalBackupRequest *request)
{
	const char *pg_verifybackup;
	const char *pg_ctl;

	pg_logging_init(standby.argv0);
	standby.backup = *request;
	*request->progress |= request->estimates_size && isatty(STDERR_FILENO);

	/* 1. Whatever can be foreseen fails before anything is made. */
	pg_verifybackup = FindProgram("pg_verifybackup");
	pg_ctl = FindProgram("pg_ctl");
	ConsultSource();

	/* 2. The copy.  streamutil.c remembers a password that was typed. */
	begin_to_supervise();
	if (become_child(BACKUP_PROGRAM))
	{
		pg_logging_init(BACKUP_PROGRAM);
		progname = BACKUP_PROGRAM;
		dbgetpassword = -1;
		return;
	}
	if (!await_child(BACKUP_PROGRAM))
		exit(1);

	/* 3. The settings, which depend on the copied files. */
	ConfigureStandby();

	/* 4. Verification is last, so that it sees what the server will. */
	if (!request->manifest)
		pg_log_warning("the copy has no manifest, and was not verified");
	else if (!verify(pg_verifybackup))
		exit(EXIT_NOT_VERIFIED);

	must_clean_up = false;
	PrintHowToStart(pg_ctl);
	exit(0);
}

int
main(int argc, char **argv)
{
	static const NvwalBackupExtension extension = {StandbyOptions, TakeOption, build_standby};
	char **words = pg_malloc0_array(char *, argc + 3);

	NvwalAnswerVersion(argv[1], get_progname(argv[0]));
	handle_help_version_opts(argc, argv, get_progname(argv[0]), PrintUsage);
	words[standby.argc++] = argv[0];
	words[standby.argc++] = "--format=nvwal";
	words[standby.argc++] = "--write-recovery-conf";
	for (int i = 1; i < argc; i++)
		words[standby.argc++] = argv[i];
	standby.argv0 = argv[0];

	NvwalBackupExtendedBy = &extension;
	return NvwalBackupMain(standby.argc, words);
}
