/*
 * hostfile.c
 *	  Ring settings that stay with the host, in the file named by --nvwal-settings.
 *
 * pg_rewind copies the configuration files in a data directory from one host to
 * another, so a cluster manager needs a host's ring and address kept elsewhere.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "basebackup/nvwal-basebackup/hostfile.h"
#include "common/logging.h"
#include "core/frontend/report.h"
#include "core/frontend/settings.h"

/* A setting as the server would read it from the host's file.  Exits on failure. */
char *
HostSetting(const char *postgres, const char *file, const char *name)
{
	/* The server wants a data directory.  This one has no postgresql.auto.conf. */
	NvwalSetting options[] = {
		{.name = "config_file", .value = unconstify(char *, file)},
		{.name = "data_directory", .value = "/dev"},
	};
	NvwalError err;
	char *value;

	if (access(file, R_OK) != 0)
		pg_fatal("could not read file \"%s\": %m", file);
	value = NvwalAskServer(postgres, &(NvwalConfig){options, lengthof(options)}, name, &err);
	if (value != NULL)
		return value;
	NvwalLogError(&err);
	pg_fatal("could not read the settings in file \"%s\"", file);
}

static bool
is_host_setting(const NvwalSetting *setting, const void *unused)
{
	static const char *const names[] = {"nvwal_path",		 "nvwal_size",
										"nvwal_emulate",	 "nvwal_transport",
										"nvwal_rdma_listen", "nvwal_rdma_direct_write"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (pg_strcasecmp(setting->name, names[i]) == 0)
			return true;
	}
	return false;
}

/* Take out of postgresql.auto.conf whatever would override the host's file. */
void
DeferToHostFile(const char *data_directory)
{
	char *path = psprintf("%s/postgresql.auto.conf", data_directory);
	StringInfo kept = makeStringInfo();
	NvwalError err;

	if (!NvwalReadLinesExcept(path, is_host_setting, NULL, kept, &err))
		NvwalFatal(&err);
	NvwalReplaceSettings(data_directory, kept);
}
