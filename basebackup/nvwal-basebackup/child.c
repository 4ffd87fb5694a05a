/*
 * child.c
 *	  Running PostgreSQL's programs, and stopping them when we are interrupted.
 */
#include "postgres_fe.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "basebackup/nvwal-basebackup/child.h"
#include "common/logging.h"
#include "core/frontend/signals.h"

static volatile sig_atomic_t child;
static volatile sig_atomic_t interrupted_by;

/* The path of a program that was installed with us. */
char *
FindProgram(const char *argv0, const char *name)
{
	char *version = psprintf("%s (PostgreSQL) %s\n", name, PG_VERSION);
	char path[MAXPGPATH];

	if (find_other_exec(argv0, name, version, path) != 0)
		pg_fatal("program \"%s\" of PostgreSQL %s is not in the same directory as \"%s\"", name,
				 PG_VERSION, argv0);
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

/* From now on, a signal only makes RunChild() fail. */
void
SuperviseChildren(void)
{
	/* Inherit our children's orphans, so that we can wait for them too. */
	(void) prctl(PR_SET_CHILD_SUBREAPER, 1);
	pqsignal(SIGCHLD, SIG_DFL);
	NvwalCatchInterrupts(interrupt);
}

int
InterruptingSignal(void)
{
	return interrupted_by;
}

pg_noreturn static void
become(const char **command, const char *directory, pid_t parent, const sigset_t *mask)
{
	NvwalCatchInterrupts(SIG_DFL);
	sigprocmask(SIG_SETMASK, mask, NULL);
	NvwalDieWithParent(parent, SIGTERM);
	if (directory == NULL || chdir(directory) == 0)
		execv(command[0], unconstify(char **, command));
	pg_log_error("could not run \"%s\": %m", command[0]);
	_exit(1);
}

/* Signals are held back until the handler knows whom to pass them to. */
static bool
start(const char **command, const char *directory)
{
	pid_t parent = getpid();
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	if (interrupted_by == 0)
	{
		fflush(NULL);
		child = fork();
		if (child == 0)
			become(command, directory, parent, &before);
		if (child < 0)
			pg_log_error("could not run \"%s\": %m", command[0]);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	return child > 0;
}

/*
 * Run a command, in "directory" unless that is NULL, until it and all its
 * descendants are gone.  If it fails, the reason has been printed.
 */
bool
RunChild(const char **command, const char *directory)
{
	int status = 0;

	if (!start(command, directory))
		return false;
	if (waitpid(child, &status, 0) < 0)
		pg_fatal("could not wait for \"%s\": %m", command[0]);
	child = 0;
	while (wait(NULL) > 0)
		;

	if (WIFSIGNALED(status) && interrupted_by == 0)
		pg_log_error("%s failed: %s", command[0], wait_result_to_str(status));
	return status == 0 && interrupted_by == 0;
}
