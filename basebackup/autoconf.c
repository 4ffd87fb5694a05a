/*
 * autoconf.c
 *	  Adding settings to a new data directory's postgresql.auto.conf.
 *
 * The last line for a setting counts, and pg_verifybackup ignores this file.
 */
#include "postgres_fe.h"

#include <sys/stat.h>
#include <unistd.h>

#include "basebackup/autoconf.h"
#include "common/logging.h"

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

/* Append the settings, or exit.  The source's last line may lack its newline. */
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
