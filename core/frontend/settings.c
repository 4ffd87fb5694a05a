/*
 * settings.c
 *	  Asking for a server's settings, and changing them, while it is not running.
 *
 * core/ring/config.c is the only parser.  It says what is written where; whether
 * a value is valid, and what it means, only the server itself can say.
 */
#include "postgres_fe.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/logging.h"
#include "common/string.h"
#include "core/frontend/settings.h"
#include "fe_utils/string_utils.h"

/*
 * A setting in the spelling of the program "postgres", when that is started with
 * "options"; or NULL.  The error is NVWAL_ERROR_REFUSED if the server rejects them.
 */
char *
NvwalAskServer(const char *postgres, const NvwalConfig *options, const char *name, NvwalError *err)
{
	PQExpBuffer command = createPQExpBuffer();
	char *complaints = "";
	char *last = NULL;
	FILE *output;

	appendShellString(command, postgres);
	appendPQExpBuffer(command, " -C %s -D /", name);
	for (int i = 0; i < options->count; i++)
	{
		const NvwalSetting *option = &options->settings[i];

		appendPQExpBufferStr(command, " -c ");
		if (appendShellStringNoError(command, psprintf("%s=%s", option->name, option->value)))
			continue;
		errno = EINVAL;
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not pass on %s, which holds a line break",
				  option->name);
		return NULL;
	}
	appendPQExpBufferStr(command, " -c log_line_prefix= -c log_min_messages=warning 2>&1");

	fflush(NULL);
	/* NOLINTNEXTLINE(cert-env33-c): every word is quoted */
	output = popen(command->data, "r");
	if (output == NULL)
	{
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not run \"%s\": %m", postgres);
		return NULL;
	}

	/* The value comes last, after any complaints. */
	for (char *line; (line = pg_get_line(output, NULL)) != NULL; last = line)
	{
		pg_strip_crlf(line);
		complaints = last != NULL ? psprintf("%s  %s", complaints, line) : line;
	}
	if (pclose(output) == 0 && last != NULL)
		return last;

	NvwalFail(err, NVWAL_ERROR_REFUSED, "the server rejects its configuration");
	NvwalDetail(err, "%s", complaints);
	NvwalHint(err, "Correct that setting or line.");
	return NULL;
}

/* Append to "kept" the lines of one file, but for those with a setting that is to go. */
bool
NvwalReadLinesExcept(const char *path, NvwalSettingTest is_to_go, const void *argument,
					 StringInfo kept, NvwalError *err)
{
	FILE *stream = fopen(path, "r");
	bool ok = stream != NULL;

	for (int start = kept->len; ok && pg_get_line_append(stream, kept, NULL); start = kept->len)
	{
		NvwalSetting setting;

		if (NvwalParseSetting(kept->data + start, &setting) && is_to_go(&setting, argument))
			kept->data[kept->len = start] = '\0';
	}
	if (!ok || ferror(stream))
		ok = NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not read file \"%s\": %m", path);
	if (stream != NULL)
		fclose(stream);
	return ok;
}

void
NvwalAddSetting(StringInfo settings, const char *name, const char *value)
{
	char *escaped = escape_single_quotes_ascii(value);

	if (escaped == NULL)
		pg_fatal("out of memory");
	appendStringInfo(settings, "%s = '%s'\n", name, escaped);
	free(escaped);
}

/* The source's file may be read-only, to keep ALTER SYSTEM out.  The copy stays so. */
static FILE *
open_for_writing(const char *path, const char *mode)
{
	struct stat st;
	bool read_only = stat(path, &st) == 0 && !(st.st_mode & S_IWUSR);
	FILE *file;

	if (read_only && chmod(path, st.st_mode | S_IWUSR) != 0)
		pg_fatal("could not set permissions on file \"%s\": %m", path);
	file = fopen(path, mode);
	if (file == NULL)
		pg_fatal("could not open file \"%s\": %m", path);
	if (read_only && chmod(path, st.st_mode) != 0)
		pg_fatal("could not set permissions on file \"%s\": %m", path);
	return file;
}

/* The settings must be durable before a backup reports success. */
static void
write_file(const char *data_directory, const char *mode, const char *before, const char *settings)
{
	char *path = psprintf("%s/postgresql.auto.conf", data_directory);
	FILE *file = open_for_writing(path, mode);

	if (fprintf(file, "%s%s", before, settings) < 0 || fflush(file) != 0 ||
		fsync(fileno(file)) != 0 || fclose(file) != 0)
		pg_fatal("could not write to file \"%s\": %m", path);
	pg_free(path);
}

/*
 * Append to a backup's postgresql.auto.conf, which pg_verifybackup ignores; or exit.
 * The source's last line may lack its newline.
 */
void
NvwalWriteSettings(const char *data_directory, const StringInfoData *settings)
{
	write_file(data_directory, "a", "\n", settings->data);
}

/* Make them the whole file, or exit. */
void
NvwalReplaceSettings(const char *data_directory, const StringInfoData *settings)
{
	write_file(data_directory, "w", "", settings->data);
}

/*
 * Settings that are left from a restore, and would keep a standby from following.
 * A primary ignores them, so nobody has had a reason to remove them.
 */
typedef enum Effect
{
	STOPS, /* recovery ends there, or never begins */
	HOLDS, /* queries or replay wait; on a standby, somebody wants that */
	RUNS,  /* a command, which may as well be meant for every standby */
} Effect;

static const struct
{
	const char *name;
	const char *harmless;
	Effect effect;
} leftovers[] = {
	{"recovery_target", "", STOPS},
	{"recovery_target_lsn", "", STOPS},
	{"recovery_target_name", "", STOPS},
	{"recovery_target_time", "", STOPS},
	{"recovery_target_xid", "", STOPS},
	{"recovery_target_timeline", "latest", STOPS},
	{"recovery_min_apply_delay", "0", HOLDS},
	{"hot_standby", "on", HOLDS},
	{"restore_command", "", RUNS},
	{"archive_cleanup_command", "", RUNS},
	{"recovery_end_command", "", RUNS},
};

/* The name of the i-th of them, or NULL after the last. */
const char *
NvwalLeftoverName(size_t i)
{
	return i < lengthof(leftovers) ? leftovers[i].name : NULL;
}

/* Its value, or NULL if that is harmless. */
static const char *
left_value(const NvwalConfig *config, size_t i)
{
	const NvwalSetting *setting = NvwalFindSetting(config, leftovers[i].name);

	return setting != NULL && strcmp(setting->value, leftovers[i].harmless) != 0 ? setting->value
																				 : NULL;
}

/* Add to "settings" what it takes to override the targets in "config". */
void
NvwalClearRecoveryTargets(const NvwalConfig *config, StringInfo settings)
{
	for (size_t i = 0; i < lengthof(leftovers); i++)
	{
		if (leftovers[i].effect == STOPS && left_value(config, i) != NULL)
			NvwalAddSetting(settings, leftovers[i].name, leftovers[i].harmless);
	}
}

/* The same for all that a new standby must not inherit.  Tells the user about each. */
void
NvwalClearLeftovers(const NvwalConfig *config, bool of_primary, StringInfo settings)
{
	for (size_t i = 0; i < lengthof(leftovers); i++)
	{
		const char *name = leftovers[i].name;
		const char *value = left_value(config, i);

		if (value == NULL)
			continue;
		if (leftovers[i].effect == STOPS || (leftovers[i].effect == HOLDS && of_primary))
		{
			NvwalAddSetting(settings, name, leftovers[i].harmless);
			pg_log_info("the standby gets %s = '%s' in place of the source's '%s'", name,
						leftovers[i].harmless, value);
		}
		else if (of_primary)
		{
			pg_log_warning("the standby will run the source's %s", name);
			pg_log_warning_hint("If that is left from a restore, clear it before the first start.");
		}
	}
}
