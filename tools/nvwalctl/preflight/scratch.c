/*
 * scratch.c
 *	  The scratch directory, and the programs of this install that run in it.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/string.h"
#include "core/frontend/signals.h"
#include "tools/nvwalctl/preflight/preflight.h"
#include "tools/nvwalctl/steps.h"

static char bin_directory[MAXPGPATH];
static char *scratch;
static pid_t sweeper;
static int lifeline; /* a pipe to the sweeper, which every program inherits */

/*
 * A process of its own removes the directory, since no handler of ours would run
 * after SIGKILL.  It waits until it is told to, or until we and our programs are gone.
 */
pg_noreturn static void
sweep(int from_parent)
{
	sigset_t all;
	char byte;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	setsid();
	close(lifeline);
	_exit(read(from_parent, &byte, 1) >= 0 && rmtree(scratch, true) ? 0 : 1);
}

static void
remove_scratch(void)
{
	if (write(lifeline, "", 1) == 1)
		waitpid(sweeper, NULL, 0);
}

void
MakeScratch(const char *argv0)
{
	const char *parent = getenv("TMPDIR");
	int ends[2];

	if (find_other_exec(argv0, "postgres", PG_BACKEND_VERSIONSTR, bin_directory) < 0)
		Decline("could not find a postgres of this version beside nvwalctl", NULL,
				"Run the nvwalctl of the install that is to run the cluster.");
	get_parent_directory(bin_directory);

	/* A program may die while we write to it. */
	pqsignal(SIGPIPE, SIG_IGN);
	parent = make_absolute_path(parent != NULL && parent[0] != '\0' ? parent : "/tmp");
	scratch = PathIn(parent, "nvwalctl-preflight-XXXXXX");
	Must(pipe(ends) == 0 && mkdtemp(scratch) != NULL, "create a directory in TMPDIR,", parent);
	lifeline = ends[1];
	sweeper = fork();
	if (sweeper == 0)
		sweep(ends[0]);
	if (sweeper < 0)
		rmdir(scratch);
	Must(sweeper > 0, "start a process to look after", scratch);
	close(ends[0]);
	atexit(remove_scratch);
}

char *
ScratchPath(const char *name)
{
	return PathIn(scratch, name);
}

void
AddOption(NvwalConfig *options, const char *name, const char *value)
{
	NvwalAddToConfig(options, &(NvwalSetting){.name = pg_strdup(name), .value = pg_strdup(value)});
}

/* Of a setting that is given twice, the later value counts. */
static char **
command_line(const char *name, const char *const *words, const NvwalConfig *options,
			 const char *database)
{
	/* What ReadUntil() relies on */
	static const char *const fixed[] = {
		"lc_messages=C",
		"log_line_prefix=",
		"log_destination=stderr",
		"log_error_verbosity=default",
	};
	int count = 0;
	char **line;
	char **next;

	while (words[count] != NULL)
		count++;
	line = next = pg_malloc0_array(char *, count + 2 * (options->count + lengthof(fixed)) + 3);
	*next++ = PathIn(bin_directory, name);
	for (int i = 0; i < count; i++)
		*next++ = pg_strdup(words[i]);
	for (int i = 0; i < options->count; i++)
	{
		*next++ = "-c";
		*next++ = psprintf("%s=%s", options->settings[i].name, options->settings[i].value);
	}
	for (size_t i = 0; i < lengthof(fixed); i++)
	{
		*next++ = "-c";
		*next++ = pg_strdup(fixed[i]);
	}
	*next = database != NULL ? pg_strdup(database) : NULL;
	return line;
}

/* "words" ends with NULL.  The options follow them, each as "-c NAME=VALUE", and then any database.
 */
Program
StartProgram(const char *name, const char *const *words, const NvwalConfig *options,
			 const char *database)
{
	char **line = command_line(name, words, options, database);
	pid_t parent = getpid();
	Program program = {0};
	int input[2] = {-1, -1};
	int output[2] = {-1, -1};

	Must(access(line[0], X_OK) == 0 && pipe2(input, O_CLOEXEC) == 0 &&
			 pipe2(output, O_CLOEXEC) == 0 && (program.pid = fork()) >= 0,
		 "run", line[0]);
	if (program.pid == 0)
	{
		NvwalDieWithParent(parent, SIGTERM);
		dup2(input[0], STDIN_FILENO);
		dup2(output[1], STDOUT_FILENO);
		dup2(output[1], STDERR_FILENO);
		execv(line[0], line);
		_exit(127);
	}
	close(input[0]);
	close(output[1]);
	program.input = fdopen(input[1], "w");
	program.output = fdopen(output[0], "r");
	Must(program.input != NULL && program.output != NULL, "run", line[0]);
	return program;
}

/* The rest of a line that has this label, or NULL.  A prompt may come before the label. */
static const char *
after(const char *line, const char *label)
{
	const char *found = strstr(line, label);

	return found != NULL ? found + strlen(label) : NULL;
}

/* The rest of the next line that begins with "prefix"; NULL at the end of the output. */
char *
ReadUntil(Program *program, const char *prefix)
{
	char *message = NULL;
	char *line;

	while ((line = pg_get_line(program->output, NULL)) != NULL)
	{
		const char *text;
		char *position;

		pg_strip_crlf(line);
		if (prefix != NULL && strncmp(line, prefix, strlen(prefix)) == 0)
			return line + strlen(prefix);
		if ((text = after(line, "FATAL:  ")) != NULL || (text = after(line, "LOG:  ")) != NULL ||
			(text = after(line, "PANIC:  ")) != NULL || (text = after(line, ": error: ")) != NULL)
		{
			if (message != NULL)
				simple_string_list_append(&program->complaints, message);

			/* A position in a statement of ours means nothing to the reader. */
			message = pg_strdup(text);
			if ((position = strstr(message, " at character ")) != NULL)
				*position = '\0';
		}
		else if (message != NULL &&
				 ((text = after(line, "DETAIL:  ")) != NULL ||
				  (text = after(line, "HINT:  ")) != NULL))
			message = psprintf("%s%s  %s", message, pg_str_endswith(message, ".") ? "" : ".", text);
		pg_free(line);
	}
	if (message != NULL)
		simple_string_list_append(&program->complaints, message);
	return NULL;
}

/* End its input, and wait for it.  Returns why it has failed, or NULL. */
char *
FinishProgram(Program *program)
{
	int status = -1;

	fclose(program->input);
	ReadUntil(program, NULL);
	fclose(program->output);
	waitpid(program->pid, &status, 0);
	program->pid = 0;
	if (status == 0)
		return NULL;
	return program->complaints.head != NULL ? program->complaints.tail->val
											: wait_result_to_str(status);
}
