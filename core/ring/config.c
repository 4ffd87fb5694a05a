/*
 * config.c
 *	  Reading a server's settings from outside it.
 *
 * PostgreSQL's parser exists only in the server, and "postgres -C" does not say
 * which lines set a value.  This reads valid files as the server does, and
 * passes over lines that it does not understand.  It allocates memory, and does
 * not free it: the server comes here only when it starts on a ring that another
 * directory has used.
 */
#include "postgres.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "common/string.h"
#include "core/ring/config.h"
#include "core/ring/header.h"
#include "core/ring/ownership.h"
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
bool
NvwalParseSetting(const char *text, NvwalSetting *setting)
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
		ok = !NvwalParseSetting(line, &setting) || take_setting(config, &setting, nesting, err);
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

/*
 * Finding a server's data directory and settings
 *
 * The next command line cannot be known, so the last one stands in for it, as it
 * does for "pg_ctl restart".  The server keeps that in postmaster.opts.
 */

/* Among the options, the name under which -D is kept */
#define DASH_D "-D"

static char *
join(const char *directory, const char *path)
{
	char *joined = is_absolute_path(path) ? pstrdup(path) : psprintf("%s/%s", directory, path);

	canonicalize_path(joined);
	return joined;
}

/* The value that counts, or "" if there is none. */
const char *
NvwalSetupValue(const NvwalSetup *setup, const char *name)
{
	const NvwalSetting *option = NvwalFindSetting(&setup->options, name);

	return option != NULL ? option->value : NvwalConfigValue(&setup->config, name);
}

/* Cut the next word off the rest of postmaster.opts, which quotes words and escapes nothing. */
static char *
next_word(char **rest)
{
	char *word = *rest;
	char *end = strstr(word, "\" \"");

	*rest = end != NULL ? end + strlen("\" \"") : word + strlen(word);
	if (end != NULL || (end = strrchr(word, '"')) != NULL)
		*end = '\0';
	return word;
}

/* Keep -D, "-c NAME=VALUE" and "--NAME=VALUE". */
static void
take_option(NvwalConfig *options, char *word, char **rest)
{
	NvwalSetting option = {.name = DASH_D};

	if (word[0] != '-' || word[1] == '\0' || strchr("Dc-", word[1]) == NULL)
		return;
	option.value = word[2] != '\0' ? word + 2 : next_word(rest);
	if (word[1] != 'D')
		option.name = strsep(&option.value, "=");
	for (char *dash = option.name; word[1] != 'D' && (dash = strchr(dash, '-')) != NULL;)
		*dash = '_';
	if (option.value != NULL)
		NvwalAddToConfig(options, &option);
}

static NvwalConfig
last_options(const char *data_directory)
{
	FILE *stream = fopen(join(data_directory, "postmaster.opts"), "r");
	char *line = stream != NULL ? pg_get_line(stream, NULL) : NULL;
	char *rest = line != NULL ? strstr(line, " \"") : NULL;
	NvwalConfig options = {0};

	if (stream != NULL)
		fclose(stream);
	if (rest != NULL)
	{
		for (rest += strlen(" \""); *rest != '\0';)
			take_option(&options, next_word(&rest), &rest);
	}
	return options;
}

/* As SelectConfigFiles(), for "postgres -D directory" with these options. */
static void
select_files(NvwalSetup *setup, const char *directory, const char *file, NvwalConfig options)
{
	const char *named = NvwalConfigValue(&options, "config_file");
	const char *data;

	*setup = (NvwalSetup){.options = options};
	setup->config_file = named[0] != '\0' ? make_absolute_path(named) : join(directory, file);
	setup->complete = NvwalReadConfig(&setup->config, setup->config_file, true, &setup->error);

	data = NvwalSetupValue(setup, "data_directory");
	setup->data_directory = data[0] != '\0' ? make_absolute_path(data) : directory;
	if (!NvwalReadConfig(&setup->config, join(setup->data_directory, "postgresql.auto.conf"), false,
						 &setup->error))
		setup->complete = false;
}

static bool
used_its_ring(const NvwalSetup *setup, const char *directory)
{
	NvwalShared shared;
	NvwalRing ring = {.shared = &shared};

	return NvwalPeekAt(&ring, join(directory, NvwalSetupValue(setup, "nvwal_path"))) &&
		NvwalSameDirectory(shared.state.owner, directory);
}

/*
 * Was that start this directory's?  A copy has its original's postmaster.opts,
 * and must not be led to the original's files.  If the start went by $PGDATA or
 * by a relative path, only its ring can tell.
 */
static bool
started_here(const NvwalSetup *last, const char *directory)
{
	const char *given = NvwalConfigValue(&last->options, DASH_D);

	if (access(last->config_file, F_OK) != 0)
		return false;
	if (is_absolute_path(given) && NvwalSameDirectory(given, directory))
		return true;
	if (NvwalSetupValue(last, "data_directory")[0] != '\0')
		return NvwalSameDirectory(last->data_directory, directory);
	return !is_absolute_path(given) && used_its_ring(last, directory);
}

/* "path" is what the server's -D would be, or a configuration file that sets data_directory. */
void
NvwalFindSetup(NvwalSetup *setup, const char *path)
{
	char *directory = make_absolute_path(path);
	const char *file = "postgresql.conf";
	NvwalConfig options = last_options(directory);
	const char *given = NvwalConfigValue(&options, DASH_D);
	NvwalSetup last;
	struct stat st;

	/* 1. Read what "postgres -D path" would read. */
	if (stat(directory, &st) == 0 && S_ISREG(st.st_mode))
	{
		file = pstrdup(directory);
		get_parent_directory(directory);
	}
	select_files(setup, directory, file, (NvwalConfig){0});

	/* 2. If this is a data directory whose last start took its files from elsewhere, follow it. */
	if (NvwalFindSetting(&options, "config_file") != NULL ||
		(is_absolute_path(given) && !NvwalSameDirectory(given, directory)))
	{
		select_files(&last, is_absolute_path(given) ? given : directory, file, options);
		if (started_here(&last, directory))
		{
			*setup = last;
			return;
		}
	}

	/* 3. Otherwise take only the options of a last start that read the same file. */
	select_files(&last, directory, file, last_options(setup->data_directory));
	if (NvwalSameDirectory(last.config_file, setup->config_file) &&
		started_here(&last, setup->data_directory))
		*setup = last;
}

/* nvwal-receivewal keeps no settings, so its folder holds on to a ring until it has another. */
static bool
folder_names_ring(const char *folder, const char *ring_path)
{
	DIR *listing = opendir(folder);
	const struct dirent *entry;
	NvwalMarker marker;
	NvwalError ignored;
	bool has_wal = false;
	bool marked;

	if (listing == NULL)
		return errno != ENOENT && errno != ENOTDIR;
	while (!has_wal && (entry = readdir(listing)) != NULL)
		has_wal = strspn(entry->d_name, "0123456789ABCDEF") == XLOG_FNAME_LEN;
	closedir(listing);
	if (NvwalMarkerRead(folder, &marker, &marked, &ignored) && marked)
		return NvwalSameDirectory(marker.ring_path, ring_path);
	return has_wal;
}

/* Would the directory's next start use this ring?  If its settings cannot be read, it may. */
bool
NvwalNamesRing(const char *directory, const char *ring_path)
{
	NvwalSetup setup;

	if (access(join(directory, "PG_VERSION"), F_OK) != 0)
		return errno == EACCES || folder_names_ring(directory, ring_path);
	NvwalFindSetup(&setup, directory);
	if (!setup.complete)
		return true;

	/* It may be started with its last options, or without them. */
	return NvwalSameDirectory(setup.data_directory, directory) &&
		(NvwalSameDirectory(join(directory, NvwalSetupValue(&setup, "nvwal_path")), ring_path) ||
		 NvwalSameDirectory(join(directory, NvwalConfigValue(&setup.config, "nvwal_path")),
							ring_path));
}
