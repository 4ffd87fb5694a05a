/*
 * waldump.c
 *	  Running pg_waldump, and passing on what it prints.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/string.h"
#include "getopt_long.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/waldump.h"

/* pg_waldump's options.  With any that is missing here, it gets all of the WAL. */
static const char short_options[] = "bB:e:fF:n:qr:R:s:wx:z";
static const struct option long_options[] = {
	{"bkp-details", no_argument, NULL, 'b'},
	{"block", required_argument, NULL, 'B'},
	{"end", required_argument, NULL, 'e'},
	{"follow", no_argument, NULL, 'f'},
	{"fork", required_argument, NULL, 'F'},
	{"fullpage", no_argument, NULL, 'w'},
	{"limit", required_argument, NULL, 'n'},
	{"quiet", no_argument, NULL, 'q'},
	{"relation", required_argument, NULL, 'R'},
	{"rmgr", required_argument, NULL, 'r'},
	{"save-fullpage", required_argument, NULL, 1},
	{"start", required_argument, NULL, 's'},
	{"stats", optional_argument, NULL, 'z'},
	{"xid", required_argument, NULL, 'x'},
	{NULL, 0, NULL, 0},
};

/* The pg_waldump that has not been waited for yet, or 0 */
static volatile pid_t child;

static int
count_words(char **words)
{
	int count = 0;

	while (words[count] != NULL)
		count++;
	return count;
}

/* A new list: "count" words of "front", and then those of "back". */
static char **
join_words(char **front, int count, char **back)
{
	int total = count + count_words(back);
	char **words = pg_malloc0_array(char *, total + 1);

	for (int i = 0; i < total; i++)
		words[i] = i < count ? front[i] : back[i - count];
	return words;
}

/* As lenient as pg_waldump, which is left to complain. */
static XLogRecPtr
parse_position(const char *text)
{
	char *slash;
	uint32 high = strtoul(text, &slash, 16);

	return *slash == '/' ? (uint64) high << 32 | (uint32) strtoul(slash + 1, NULL, 16) : 0;
}

WaldumpScope
ScopeOfOptions(char **options)
{
	char **words = join_words((char *[]){"pg_waldump"}, 1, options);
	int count = count_words(words);
	WaldumpScope scope = {0};
	int option;

	scope.filters = pg_malloc0_array(char *, 1);
	optind = 0;
	opterr = 0;
	while ((option = getopt_long(count, words, short_options, long_options, NULL)) != -1)
	{
		if (option == '?')
			return (WaldumpScope){0};
		if (option == 's')
			scope.start = parse_position(optarg);
		else if (option == 'e')
			scope.end = parse_position(optarg);
		else if (option == 'n')
			scope.limit = (int) strtol(optarg, NULL, 10);
		else if (strchr("BFRrwx", option) != NULL)
			scope.filters = join_words(
				scope.filters, count_words(scope.filters),
				(char *[]){psprintf("-%c", option), option == 'w' ? NULL : optarg, NULL});
	}

	/* What is left names segments, which must then be there. */
	return optind < count ? (WaldumpScope){0} : scope;
}

static char **
command_line(char *program, const Excerpt *excerpt, char **options)
{
	char *fixed[] = {
		program,
		psprintf("--path=%s", excerpt->directory),
		psprintf("--timeline=%u", NvwalRingTimeline(excerpt->ring)),
		psprintf("--start=%X/%X", LSN_FORMAT_ARGS(excerpt->first)),
		psprintf("--end=%X/%X", LSN_FORMAT_ARGS(NvwalRingDurable(excerpt->ring))),
	};

	return join_words(fixed, lengthof(fixed), options);
}

/* Start it with no signal blocked.  Returns its output, or NULL. */
static FILE *
spawn(char **words, bool silent)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;
	pid_t pid;
	int ends[2];
	int error;

	if (pipe(ends) != 0)
		return NULL;
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addclose(&actions, ends[0]);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	if (silent)
		posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, DEVNULL, O_WRONLY, 0);
	error = posix_spawn(&pid, words[0], &actions, &attributes, words, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	close(ends[1]);
	child = error == 0 ? pid : 0;
	errno = error;
	return error == 0 ? fdopen(ends[0], "r") : NULL;
}

/* Signals wait meanwhile, so that there is never a child unknown to KillWaldump(). */
static FILE *
start_waldump(const char *argv0, const Excerpt *excerpt, char **options, bool silent,
			  NvwalError *err)
{
	static char program[MAXPGPATH];
	static bool found;
	FILE *output = NULL;
	sigset_t all;
	sigset_t before;

	fflush(NULL);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	found = found ||
		find_other_exec(argv0, "pg_waldump", "pg_waldump (PostgreSQL) " PG_VERSION "\n", program) ==
			0;
	if (found)
		output = spawn(command_line(program, excerpt, options), silent);
	if (!found)
		NvwalFail(err, NVWAL_ERROR_REFUSED,
				  "could not find a pg_waldump of this version beside nvwalctl");
	else if (output == NULL)
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not run \"%s\": %m", program);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return output;
}

/* Returns its status.  It is reaped last, so that "child" is never another's ID. */
static int
finish_waldump(FILE *output)
{
	pid_t pid = child;
	siginfo_t ignored;
	int status = -1;

	fclose(output);
	waitid(P_PID, pid, &ignored, WEXITED | WNOWAIT);
	child = 0;
	waitpid(pid, &status, 0);
	return status;
}

/* Safe in a signal handler. */
void
KillWaldump(void)
{
	if (child != 0 && kill(child, SIGKILL) == 0)
		waitpid(child, NULL, 0);
}

/* Has the excerpt all the records that --limit asks for?  Any failure is a no. */
bool
ReachesLimit(const char *argv0, const Excerpt *excerpt, const WaldumpScope *scope)
{
	char *counting[] = {
		"--stats",
		psprintf("--limit=%d", scope->limit),
		psprintf("--start=%X/%X", LSN_FORMAT_ARGS(Max(scope->start, excerpt->first))),
		psprintf("--end=%X/%X", LSN_FORMAT_ARGS(excerpt->end)),
	};
	char **options = join_words(counting, lengthof(counting), scope->filters);
	NvwalError ignored;
	FILE *output = start_waldump(argv0, excerpt, options, true, &ignored);
	long records = 0;
	char *line;

	if (output == NULL)
		return false;
	while ((line = pg_get_line(output, NULL)) != NULL)
	{
		if (strncmp(line, "Total ", strlen("Total ")) == 0)
			records = strtol(line + strlen("Total "), NULL, 10);
		pfree(line);
	}
	finish_waldump(output);
	return records >= scope->limit;
}

/* Output each line that pg_waldump prints, as an item of the open list. */
bool
RunWaldump(const char *argv0, const Excerpt *excerpt, char **options, NvwalError *err)
{
	FILE *output = start_waldump(argv0, excerpt, options, false, err);
	char *line;
	int status;

	if (output == NULL)
		return false;
	while (!ferror(stdout) && (line = pg_get_line(output, NULL)) != NULL)
	{
		pg_strip_crlf(line);
		OutputText(NULL, line);
		pfree(line);
	}
	status = finish_waldump(output);
	return status == 0 ||
		NvwalFail(err, NVWAL_ERROR_REFUSED, "pg_waldump failed: %s", wait_result_to_str(status));
}
