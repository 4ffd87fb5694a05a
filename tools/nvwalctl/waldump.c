/*
 * waldump.c
 *	  Running pg_waldump, and passing on what it prints.
 */
#include "postgres_fe.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/string.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/waldump.h"

static char **
command_line(char *program, const char *directory, TimeLineID timeline, XLogRecPtr start,
			 XLogRecPtr end, char **options)
{
	char *fixed[] = {
		program,
		psprintf("--path=%s", directory),
		psprintf("--timeline=%u", timeline),
		psprintf("--start=%X/%X", LSN_FORMAT_ARGS(start)),
		psprintf("--end=%X/%X", LSN_FORMAT_ARGS(end)),
	};
	size_t count = 0;
	char **words;

	while (options[count] != NULL)
		count++;
	words = pg_malloc0_array(char *, lengthof(fixed) + count + 1);
	for (size_t i = 0; i < lengthof(fixed) + count; i++)
		words[i] = i < lengthof(fixed) ? fixed[i] : options[i - lengthof(fixed)];
	return words;
}

/* Start it with no signal blocked.  Returns its output, or NULL. */
static FILE *
start_program(char **words, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;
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
	error = posix_spawn(pid, words[0], &actions, &attributes, words, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	close(ends[1]);
	errno = error;
	return error == 0 ? fdopen(ends[0], "r") : NULL;
}

/* Output each line that pg_waldump prints for [start, end), as an item of the open list. */
bool
RunWaldump(const char *argv0, const char *directory, TimeLineID timeline, XLogRecPtr start,
		   XLogRecPtr end, char **options, NvwalError *err)
{
	static char program[MAXPGPATH];
	FILE *output;
	char *line;
	pid_t pid;
	int status = -1;

	if (find_other_exec(argv0, "pg_waldump", "pg_waldump (PostgreSQL) " PG_VERSION "\n", program) <
		0)
		return NvwalFail(err, NVWAL_ERROR_REFUSED,
						 "could not find a pg_waldump of this version beside nvwalctl");
	fflush(NULL);
	output = start_program(command_line(program, directory, timeline, start, end, options), &pid);
	if (output == NULL)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not run \"%s\": %m", program);

	while (!ferror(stdout) && (line = pg_get_line(output, NULL)) != NULL)
	{
		pg_strip_crlf(line);
		OutputText(NULL, line);
		pfree(line);
	}
	fclose(output);
	return (waitpid(pid, &status, 0) == pid && status == 0) ||
		NvwalFail(err, NVWAL_ERROR_REFUSED, "pg_waldump failed: %s", wait_result_to_str(status));
}
