/*
 * probe.c
 *	  Trying statements on our own postgres, in the scratch cluster.
 *
 * It runs in single-user mode, so it opens no socket and starts no background
 * worker.  Any error ends it, as does a library that crashes, and the next probe
 * starts it again.
 */
#include "postgres_fe.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "tools/nvwalctl/preflight/preflight.h"
#include "tools/nvwalctl/steps.h"

/*
 * Single-user mode ends a statement at a line break, even within quotes, and any
 * role can put one into a name or a setting.  So text travels as hex, both ways.
 */
#define DEFINE_PROBE \
	"CREATE OR REPLACE FUNCTION run_probe(hex text, OUT answer text) LANGUAGE plpgsql AS $$ " \
	"BEGIN EXECUTE convert_from(decode(hex, 'hex'), 'UTF8') INTO answer; " \
	"answer := encode(textsend(coalesce(answer, '')), 'hex'); END $$\n"
#define ANSWER_PREFIX "\t 1: run_probe = \""

static NvwalConfig settings;
static Program session;

static void
end_session(void)
{
	if (session.pid != 0)
		FinishProgram(&session);
}

void
MakeScratchCluster(void)
{
	const char *words[] = {"--pgdata",		   ScratchPath("cluster"), "--no-sync", "--auth=reject",
						   "--locale=C.UTF-8", "--wal-segsize=1",	   NULL};
	Program initdb;
	const char *failure;

	AddOption(&settings, "shared_buffers", "16MB");
	AddOption(&settings, "fsync", "off");

	/* So that even a crash leaves nothing in /dev/shm */
	AddOption(&settings, "dynamic_shared_memory_type", "mmap");
	initdb = StartProgram("initdb", words, &settings, NULL);
	if ((failure = FinishProgram(&initdb)) != NULL)
		Decline(psprintf("could not make a scratch cluster in \"%s\"", ScratchPath("")),
				initdb.complaints.head != NULL ? initdb.complaints.head->val : failure,
				"It needs 50 MB.  Set TMPDIR to use another place.");

	AddOption(&settings, "exit_on_error", "on");
	AddOption(&settings, "log_min_messages", "fatal");
	AddOption(&settings, "log_min_error_statement", "panic");
	AddOption(&settings, "wal_level", "logical");
	atexit(end_session);
}

/* For all later probes */
void
SetInScratch(const char *name, const char *value)
{
	end_session();
	AddOption(&settings, name, value);
}

static void
start_session(void)
{
	const char *words[] = {"--single", "-D", ScratchPath("cluster"), NULL};

	session = StartProgram("postgres", words, &settings, "postgres");
	fputs(DEFINE_PROBE, session.input);
}

/* A byte that is not UTF-8, as a SQL_ASCII database may hold, becomes a question mark. */
static void
send_as_hex(const char *text)
{
	const char *end = text + strlen(text);

	while (text < end)
	{
		const char *valid = text + pg_encoding_verifymbstr(PG_UTF8, text, (int) (end - text));

		for (; text < valid; text++)
			fprintf(session.input, "%02x", (unsigned char) *text);
		if (text++ < end)
			fprintf(session.input, "%02x", '?');
	}
}

static char *
decode_hex(const char *hex)
{
	StringInfoData text;

	initStringInfo(&text);
	for (; isxdigit((unsigned char) hex[0]) && hex[1] != '\0'; hex += 2)
		appendStringInfoChar(&text, (char) strtol((char[]){hex[0], hex[1], '\0'}, NULL, 16));
	return text.data;
}

static char *
probe_once(const char *statements)
{
	char *answer;

	if (session.pid == 0)
		start_session();
	fputs("BEGIN; SELECT run_probe('", session.input);
	send_as_hex(statements);
	fputs("'); ROLLBACK\n", session.input);
	fflush(session.input);

	if ((answer = ReadUntil(&session, ANSWER_PREFIX)) != NULL)
		return answer[0] != '"' ? decode_hex(answer) : NULL;
	answer = FinishProgram(&session);
	return answer != NULL ? answer : "the server exited without an answer";
}

/*
 * Run the statements, and roll them back.  The last is a query for what is wrong.
 * Returns its first value, or the error; NULL if there is neither.
 */
char *
Probe(const char *statements)
{
	bool was_used = session.pid != 0;
	char *failure = probe_once(statements);

	/* Libraries stay loaded, and those of two databases may exclude each other. */
	return was_used && session.pid == 0 ? probe_once(statements) : failure;
}

/* Does the server start with this setting? */
char *
ProbeSetting(const char *name, const char *value)
{
	char *failure;

	SetInScratch(name, value);
	failure = Probe("SELECT NULL");
	end_session();
	settings.count--;
	return failure;
}
