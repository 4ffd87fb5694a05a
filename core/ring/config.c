/*
 * config.c
 *	  Reading a server's configuration files.
 *
 * PostgreSQL's parser exists only in the server, and "postgres -C" does not say
 * which lines set a value.  This reads valid files as the server does, and
 * passes over lines that it does not understand.  It allocates memory, and does
 * not free it.
 */
#include "postgres.h"

#include <dirent.h>
#include <sys/stat.h>

#include "common/string.h"
#include "core/ring/config.h"
#include "lib/stringinfo.h"

/* The server's limit, which also ends a file that includes itself */
#define MAX_NESTING 10
#define BLANKS " \t\r\n"

static bool read_file(NvwalConfig *config, const char *file, bool must_exist, int nesting,
					  NvwalError *err);

/* The character meant by the escape after a backslash.  Steps past it. */
static char
unescape(const char **text)
{
	static const char letters[] = "bfnrt";
	const char *letter = strchr(letters, **text);
	int digits = Min((int) strspn(*text, "01234567"), 3);
	int code = digits > 0 ? 0 : *(*text)++;

	while (digits-- > 0)
		code = 8 * code + *(*text)++ - '0';
	return (char) (letter != NULL ? "\b\f\n\r\t"[letter - letters] : code);
}

static char *
parse_value(const char *text)
{
	StringInfoData value;

	if (*text != '\'')
		return pnstrdup(text, strcspn(text, BLANKS "#"));

	initStringInfo(&value);
	for (text++; *text != '\0';)
	{
		char next = *text++;

		if (next == '\'' && *text++ != '\'')
			break;
		if (next == '\\' && *text != '\0')
			next = unescape(&text);
		appendStringInfoChar(&value, next);
	}
	return value.data;
}

/* Returns false for a blank line or a comment. */
static bool
parse_line(const char *text, NvwalSetting *setting)
{
	size_t length;

	text += strspn(text, BLANKS);
	length = strcspn(text, BLANKS "=#'");
	if (length == 0)
		return false;
	setting->name = pnstrdup(text, length);
	setting->value = parse_value(text + length + strspn(text + length, BLANKS "="));
	return true;
}

/* An include is relative to the file that it stands in. */
static char *
included_path(const NvwalSetting *include)
{
	char parent[MAXPGPATH];
	char *path;

	strlcpy(parent, include->file, sizeof(parent));
	get_parent_directory(parent);
	if (is_absolute_path(include->value))
		return include->value;
	path = psprintf("%s/%s", parent, include->value);
	canonicalize_path(path);
	return path;
}

static int
is_config_name(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && pg_str_endswith(entry->d_name, ".conf");
}

/* The server's order, whatever the locale */
static int
compare_names(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

void
NvwalAddToConfig(NvwalConfig *config, const NvwalSetting *setting)
{
	config->settings = config->count == 0
		? palloc_object(NvwalSetting)
		: repalloc_array(config->settings, NvwalSetting, config->count + 1);
	config->settings[config->count++] = *setting;
}

/* NOLINTBEGIN(misc-no-recursion): includes nest, up to MAX_NESTING */

static bool
read_directory(NvwalConfig *config, const char *directory, int nesting, NvwalError *err)
{
	struct dirent **entries;
	int count = scandir(directory, &entries, is_config_name, compare_names);
	bool ok = true;

	if (count < 0)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM,
						 "could not open configuration directory \"%s\": %m", directory);
	for (int i = 0; i < count; i++)
	{
		char *file = psprintf("%s/%s", directory, entries[i]->d_name);
		struct stat st;

		if (stat(file, &st) != 0 || !S_ISDIR(st.st_mode))
			ok = ok && read_file(config, file, true, nesting, err);
		free(entries[i]);
	}
	free((void *) entries);
	return ok;
}

static bool
take_setting(NvwalConfig *config, const NvwalSetting *setting, int nesting, NvwalError *err)
{
	bool must_exist = pg_strcasecmp(setting->name, "include") == 0;

	if (must_exist || pg_strcasecmp(setting->name, "include_if_exists") == 0)
		return read_file(config, included_path(setting), must_exist, nesting + 1, err);
	if (pg_strcasecmp(setting->name, "include_dir") == 0)
		return read_directory(config, included_path(setting), nesting + 1, err);

	NvwalAddToConfig(config, setting);
	return true;
}

static bool
read_file(NvwalConfig *config, const char *file, bool must_exist, int nesting, NvwalError *err)
{
	NvwalSetting setting = {.file = file};
	FILE *stream;
	char *line;
	bool ok = true;

	if (nesting > MAX_NESTING)
		return NvwalFail(err, NVWAL_ERROR_REFUSED, "configuration file \"%s\" is nested too deeply",
						 file);
	stream = fopen(file, "r");
	if (stream == NULL)
		return (errno == ENOENT && !must_exist) ||
			NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not open configuration file \"%s\": %m",
					  file);

	while (ok && (line = pg_get_line(stream, NULL)) != NULL)
	{
		setting.line++;
		ok = !parse_line(line, &setting) || take_setting(config, &setting, nesting, err);
		pfree(line);
	}
	if (ferror(stream))
		ok = NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not read file \"%s\": %m", file);
	fclose(stream);
	return ok;
}

/* NOLINTEND(misc-no-recursion) */

/* Add the settings of "file", an absolute path that must last, and of those it includes. */
bool
NvwalReadConfig(NvwalConfig *config, const char *file, bool must_exist, NvwalError *err)
{
	return read_file(config, file, must_exist, 0, err);
}

/* The one that counts, or NULL. */
const NvwalSetting *
NvwalFindSetting(const NvwalConfig *config, const char *name)
{
	for (int i = config->count - 1; i >= 0; i--)
	{
		if (pg_strcasecmp(config->settings[i].name, name) == 0)
			return &config->settings[i];
	}
	return NULL;
}

/* Its value, or "" if there is none. */
const char *
NvwalConfigValue(const NvwalConfig *config, const char *name)
{
	const NvwalSetting *setting = NvwalFindSetting(config, name);

	return setting != NULL ? setting->value : "";
}
