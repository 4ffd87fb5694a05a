/*
 * hostfile.c
 *	  Ring settings that stay with the host, in the file named by --nvwal-settings.
 *
 * pg_rewind copies the configuration files in a data directory from one host to
 * another, so a cluster manager needs a host's ring and address kept elsewhere.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "basebackup/autoconf.h"
#include "basebackup/nvwal-basebackup/hostfile.h"
#include "common/logging.h"
#include "common/string.h"
#include "fe_utils/string_utils.h"

/* A setting as the server would read it from the file, malloc'd.  Exits on failure. */
char *
HostSetting(const char *postgres, const char *file, const char *name)
{
	PQExpBuffer command = createPQExpBuffer();
	char *value;

	if (access(file, R_OK) != 0)
		pg_fatal("could not read file \"%s\": %m", file);

	/* The server wants a data directory.  This one has no postgresql.auto.conf. */
	appendShellString(command, postgres);
	appendPQExpBuffer(command, " -C %s -D /dev --data-directory=/dev --config-file=", name);
	appendShellString(command, file);
	value = pipe_read_line(command->data);
	if (value == NULL)
		pg_fatal("could not read the settings in file \"%s\"", file);
	pg_strip_crlf(value);
	destroyPQExpBuffer(command);
	return value;
}

static bool
is_host_setting(const char *line)
{
	static const char *const names[] = {"nvwal_path",		 "nvwal_size",
										"nvwal_emulate",	 "nvwal_transport",
										"nvwal_rdma_listen", "nvwal_rdma_direct_write"};
	const char *name = line + strspn(line, " \t");
	size_t length = strcspn(name, " \t=");

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (length == strlen(names[i]) && pg_strncasecmp(name, names[i], length) == 0)
			return true;
	}
	return false;
}

/* Take out of postgresql.auto.conf whatever would override the host's file. */
void
DeferToHostFile(const char *data_directory)
{
	char *path = psprintf("%s/postgresql.auto.conf", data_directory);
	FILE *file = fopen(path, "r");
	StringInfoData line;
	StringInfoData kept;

	if (file == NULL)
		pg_fatal("could not open file \"%s\": %m", path);
	initStringInfo(&line);
	initStringInfo(&kept);
	while (pg_get_line_buf(file, &line))
	{
		if (!is_host_setting(line.data))
			appendStringInfoString(&kept, line.data);
	}
	if (ferror(file) || fclose(file) != 0)
		pg_fatal("could not read file \"%s\": %m", path);
	NvwalReplaceSettings(data_directory, &kept);
	pfree(line.data);
	pfree(kept.data);
	pg_free(path);
}
