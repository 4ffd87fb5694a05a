/*
 * standby.c
 *	  Turning a finished copy into a standby that is ready to start.
 *
 * pg_basebackup writes standby.signal, primary_conninfo and the ring's settings.
 */
#include "postgres_fe.h"

#include <sys/stat.h>
#include <unistd.h>

#include "basebackup/nvwal-basebackup/standby.h"
#include "basebackup/source.h"
#include "common/file_perm.h"
#include "common/logging.h"
#include "core/frontend/settings.h"
#include "fe_utils/string_utils.h"

/* What the source runs with, which may come from files that a backup does not copy. */
Inheritance
AskForInheritance(PGconn *source)
{
	const char *in_hot_standby = PQparameterStatus(source, "in_hot_standby");
	Inheritance inheritance = {
		.from_primary = in_hot_standby == NULL || strcmp(in_hot_standby, "on") != 0,
	};
	const char *name;

	for (size_t i = 0; (name = NvwalLeftoverName(i)) != NULL; i++)
	{
		NvwalSetting setting = {.name = pg_strdup(name), .value = NvwalSourceSetting(source, name)};

		if (setting.value != NULL)
			NvwalAddToConfig(&inheritance.config, &setting);
	}
	return inheritance;
}

/* The copied files may have been edited since the source started, and they count. */
static void
read_copied_settings(const char *data_directory, NvwalConfig *config)
{
	NvwalError ignored;

	/* What they include may not be on this host yet. */
	NvwalReadConfig(config, NvwalResolvePath("postgresql.conf", data_directory), false, &ignored);
	NvwalReadConfig(config, NvwalResolvePath("postgresql.auto.conf", data_directory), false,
					&ignored);
}

/* Set the transport, and end inherited settings that are true only of the source. */
void
ConfigureStandby(const Arguments *arguments, Inheritance *inheritance)
{
	const char *data_directory = arguments->data_directory;
	StringInfo settings = makeStringInfo();

	NvwalAddSetting(settings, "nvwal_transport", arguments->transport);
	NvwalAddSetting(settings, "nvwal_rdma_listen", "");
	NvwalAddSetting(settings, "nvwal_rdma_direct_write", "off");
	if (arguments->slot == NULL)
		NvwalAddSetting(settings, "primary_slot_name", "");
	read_copied_settings(data_directory, &inheritance->config);
	NvwalClearLeftovers(&inheritance->config, inheritance->from_primary, settings);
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
