/*
 * autoconf.c
 *	  Adding settings to a new data directory's postgresql.auto.conf.
 *
 * The last line for a setting counts, and pg_verifybackup ignores this file.
 */
#include "postgres_fe.h"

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

/* Append the settings, or exit.  They must be durable before a backup reports success. */
void
NvwalWriteSettings(const char *data_directory, const StringInfoData *settings)
{
	char *path = psprintf("%s/postgresql.auto.conf", data_directory);
	FILE *file = fopen(path, "a");

	if (file == NULL)
		pg_fatal("could not open file \"%s\": %m", path);

	/* The source's last line may lack its newline. */
	if (fprintf(file, "\n%s", settings->data) < 0 || fflush(file) != 0 ||
		fsync(fileno(file)) != 0 || fclose(file) != 0)
		pg_fatal("could not write to file \"%s\": %m", path);
	pg_free(path);
}
