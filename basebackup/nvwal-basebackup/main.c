/*
 * main.c
 *	  nvwal-basebackup: a standby that is ready to start, in one command.
 *
 * It checks the source, runs pg_basebackup --format=nvwal, completes the
 * configuration and runs pg_verifybackup.  If any of that fails, it removes
 * whatever pg_basebackup has noted on their shared undo list.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "basebackup/hooks.h"
#include "basebackup/nvwal-basebackup/checks.h"
#include "basebackup/nvwal-basebackup/child.h"
#include "basebackup/nvwal-basebackup/hostfile.h"
#include "basebackup/nvwal-basebackup/standby.h"
#include "basebackup/undo.h"
#include "common/logging.h"
#include "core/frontend/signals.h"
#include "fe_utils/string_utils.h"
#include "streamutil.h"

/* --help lists these.  Any other failure is 1. */
#define EXIT_NOT_VERIFIED 2
#define EXIT_NOT_CLEANED_UP 3

static Arguments arguments;
static bool succeeded;

static void
clean_up(void)
{
	if (succeeded)
		return;
	if (!NvwalUndo(arguments.keep_directories))
		_exit(EXIT_NOT_CLEANED_UP);
	if (InterruptingSignal() != 0)
		NvwalDieOf(InterruptingSignal());
}

/* Append the options that are set: all of them, or only the one named. */
static void
append_options(PQExpBuffer conninfo, PQconninfoOption *options, const char *only)
{
	if (options == NULL)
		pg_fatal("out of memory");
	for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
	{
		if (option->val == NULL || (only != NULL && strcmp(option->keyword, only) != 0))
			continue;
		appendPQExpBuffer(conninfo, " %s=", option->keyword);
		appendConnStrVal(conninfo, option->val);
	}
	PQconninfoFree(options);
}

/* Give pg_basebackup our connection string, and any password that was typed. */
static void
share_connection(PGconn *source)
{
	PQExpBuffer conninfo = createPQExpBuffer();

	if (connection_string != NULL)
		append_options(conninfo, PQconninfoParse(connection_string, NULL), NULL);
	append_options(conninfo, PQconninfo(source), "password");
	if (PQExpBufferBroken(conninfo) || setenv(NVWAL_CONNINFO_VARIABLE, conninfo->data, 1) != 0)
		pg_fatal("out of memory");
	destroyPQExpBuffer(conninfo);
}

/* It hangs up, to leave the walsender to the backup. */
static Inheritance
consult_source(void)
{
	PGconn *source = GetConnection();
	Inheritance inheritance;

	if (source == NULL)
	{
		pg_log_error_hint("The source must be running, and its pg_hba.conf must admit a role with "
						  "REPLICATION to the database \"replication\".");
		exit(1);
	}
	CheckStandby(source, &arguments);
	inheritance = AskForInheritance(source);
	share_connection(source);
	PQfinish(source);
	return inheritance;
}

static bool
verify(const char *pg_verifybackup)
{
	/* It passes the path on through a shell, so give it one that needs no quoting. */
	const char *command[] = {pg_verifybackup, arguments.progress ? "--progress" : "--quiet", ".",
							 arguments.has_wal ? NULL : "--no-parse-wal", NULL};

	if (RunChild(command, arguments.data_directory))
		return true;
	pg_log_error(InterruptingSignal() != 0 ? "interrupted" : "the copy failed verification");
	return false;
}

int
main(int argc, char **argv)
{
	const char *pg_verifybackup;
	const char *pg_ctl;
	Inheritance inheritance;

	pg_logging_init(argv[0]);
	progname = get_progname(argv[0]);
	set_pglocale_pgservice(argv[0], PG_TEXTDOMAIN("pg_basebackup"));
	ParseArguments(argc, argv, &arguments);

	arguments.backup_command[0] = FindProgram(argv[0], "pg_basebackup");
	pg_verifybackup = FindProgram(argv[0], "pg_verifybackup");
	pg_ctl = FindProgram(argv[0], "pg_ctl");
	inheritance = consult_source();

	NvwalUndoBegin();
	NvwalUndoShare();
	atexit(clean_up);
	SuperviseChildren();

	if (!RunChild(arguments.backup_command, NULL))
		exit(1);
	ConfigureStandby(&arguments, &inheritance);
	if (arguments.host_file != NULL)
		DeferToHostFile(arguments.data_directory);
	if (!arguments.manifest)
		pg_log_warning("the copy has no manifest, and was not verified");
	else if (!verify(pg_verifybackup))
		exit(EXIT_NOT_VERIFIED);

	succeeded = true;
	PrintHowToStart(pg_ctl, &arguments);
	return 0;
}
