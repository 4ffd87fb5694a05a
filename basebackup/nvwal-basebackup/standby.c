/*
 * standby.c
 *	  Turning a finished copy into a standby that is ready to start.
 *
 * pg_basebackup writes standby.signal, primary_conninfo and the ring's settings.
 */
#include "postgres_fe.h"

#include <sys/stat.h>
#include <unistd.h>

#include "basebackup/autoconf.h"
#include "basebackup/nvwal-basebackup/standby.h"
#include "basebackup/source.h"
#include "common/file_perm.h"
#include "common/logging.h"
#include "fe_utils/string_utils.h"

/* A primary ignores a target left from its own recovery; a standby would stop there. */
static void
clear_recovery_target(PGconn *source, StringInfo settings)
{
	static const char *const names[] = {"recovery_target", "recovery_target_lsn",
										"recovery_target_name", "recovery_target_time",
										"recovery_target_xid"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		char *value = NvwalSourceSetting(source, names[i]);

		if (value != NULL && value[0] != '\0')
			NvwalAddSetting(settings, names[i], "");
		pg_free(value);
	}
}

/* The transport, and an end to inherited settings that are true only of the source. */
StringInfo
StandbySettings(PGconn *source, const Arguments *arguments)
{
	StringInfo settings = makeStringInfo();

	NvwalAddSetting(settings, "nvwal_transport", arguments->transport);
	NvwalAddSetting(settings, "nvwal_rdma_listen", "");
	NvwalAddSetting(settings, "nvwal_rdma_direct_write", "off");
	if (arguments->slot == NULL)
		NvwalAddSetting(settings, "primary_slot_name", "");
	clear_recovery_target(source, settings);
	return settings;
}

void
ConfigureStandby(const char *data_directory, const StringInfoData *settings)
{
	NvwalWriteSettings(data_directory, settings);

	/* The server refuses the permissions that mkdir usually gives. */
	if (chmod(data_directory, pg_dir_create_mode) != 0)
		pg_fatal("could not change permissions of directory \"%s\": %m", data_directory);
}

void
PrintHowToStart(const char *pg_ctl, const Arguments *arguments)
{
	const char *data_directory = arguments->data_directory;
	char *configuration = psprintf("%s/postgresql.conf", data_directory);
	PQExpBuffer command = createPQExpBuffer();

	if (access(configuration, F_OK) != 0)
	{
		pg_log_warning("the source keeps its configuration files outside its data directory");
		pg_log_warning_hint(
			"Give the standby a postgresql.conf and a pg_hba.conf before you start it.");
	}
	if (arguments->host_file != NULL)
		printf("The standby's postgresql.conf has to include \"%s\".\n", arguments->host_file);
	appendShellStringNoError(command, pg_ctl);
	appendPQExpBufferStr(command, " -D ");
	appendShellStringNoError(command, data_directory);
	printf("The standby is ready.  It has the source's port and listen_addresses; change\n"
		   "them if need be, and start it with:\n\n    %s -l logfile start\n\n",
		   command->data);
	destroyPQExpBuffer(command);
	pg_free(configuration);
}
