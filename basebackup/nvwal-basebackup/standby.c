/*
 * standby.c
 *	  Whether the standby will be able to follow its source, and its settings for that.
 *
 * The rest is pg_basebackup's: it checks directories, room and the ring's medium
 * before it copies anything, and writes standby.signal, primary_conninfo and the
 * ring's settings.
 */
#include "postgres_fe.h"

#include <sys/stat.h>
#include <unistd.h>

#include "basebackup/nvwal-basebackup/standby.h"
#include "basebackup/source.h"
#include "common/file_perm.h"
#include "common/logging.h"
#include "core/frontend/cluster.h"
#include "core/frontend/report.h"
#include "core/frontend/settings.h"
#include "fe_utils/string_utils.h"
#include "streamutil.h"

#define RDMA_DEVICES "/sys/class/infiniband"

static void
check_owner(const char *data_directory)
{
	struct stat st;

	if (geteuid() == 0)
	{
		pg_log_warning("the server cannot run as root");
		pg_log_warning_hint("Give the directories and the ring to the server's user afterwards.");
	}
	else if (stat(data_directory, &st) == 0 && st.st_uid != geteuid())
	{
		pg_log_error("directory \"%s\" belongs to another user", data_directory);
		pg_log_error_hint("The server's user must own it, and should run this command.");
		exit(1);
	}
}

static bool
slot_exists(PGconn *source, const char *name)
{
	PQExpBuffer command = createPQExpBuffer();
	PGresult *result;
	bool exists;

	appendPQExpBufferStr(command, "READ_REPLICATION_SLOT ");
	AppendQuotedIdentifier(command, name);
	result = PQexec(source, command->data);
	if (PQresultStatus(result) != PGRES_TUPLES_OK || PQntuples(result) != 1)
		pg_fatal("cannot use replication slot \"%s\": %s", name, PQerrorMessage(source));
	exists = !PQgetisnull(result, 0, 0);
	PQclear(result);
	destroyPQExpBuffer(command);
	return exists;
}

static void
check_slot(PGconn *source, const char *name, bool create)
{
	if (slot_exists(source, name) != create)
		return;
	pg_log_error("replication slot \"%s\" %s", name, create ? "already exists" : "does not exist");
	pg_log_error_hint(create ? "Choose another name, or leave out --create-slot to use this slot."
							 : "Add --create-slot to create it.");
	exit(1);
}

/* Why the standby could not use RDMA, or NULL if nothing is known against it. */
static const char *
rdma_obstacle(PGconn *source, const char **remedy)
{
	char *address = NvwalSourceSetting(source, "nvwal_rdma_listen");
	const char *obstacle = NULL;

	if (address == NULL)
	{
		obstacle = "the source is PostgreSQL without nvwal";
		*remedy = "Run nvwal there";
	}
	else if (address[0] == '\0')
	{
		obstacle = "the source does not offer it";
		*remedy = "Set nvwal_rdma_listen there and restart it";
	}
	else if (pg_check_dir(RDMA_DEVICES) <= 1)
	{
		obstacle = "this host has no RDMA device";
		*remedy = "Set one up, so that \"rdma link\" shows it";
	}
	pg_free(address);
	return obstacle;
}

static void
check_transport(PGconn *source, const char *transport)
{
	const char *remedy;
	const char *obstacle = strcmp(transport, "tcp") != 0 ? rdma_obstacle(source, &remedy) : NULL;

	if (obstacle == NULL)
		return;
	if (strcmp(transport, "prefer_rdma") == 0)
	{
		pg_log_warning("the standby will use TCP instead of RDMA: %s", obstacle);
		return;
	}
	pg_log_error("the standby could not use RDMA: %s", obstacle);
	pg_log_error_hint("%s, or choose --nvwal-transport=tcp or prefer_rdma.", remedy);
	exit(1);
}

/* What the source runs with, which may come from files that a backup does not copy. */
static void
ask_for_inheritance(PGconn *source)
{
	const char *in_hot_standby = PQparameterStatus(source, "in_hot_standby");
	const char *name;

	standby.from_primary = in_hot_standby == NULL || strcmp(in_hot_standby, "on") != 0;
	for (size_t i = 0; (name = NvwalLeftoverName(i)) != NULL; i++)
	{
		NvwalSetting setting = {.name = pg_strdup(name), .value = NvwalSourceSetting(source, name)};

		if (setting.value != NULL)
			NvwalAddToConfig(&standby.inherited, &setting);
	}
}

/* Exit unless the standby can follow.  This hangs up, to leave the walsender to the backup. */
void
ConsultSource(void)
{
	PGconn *source = GetConnection();

	if (source == NULL)
	{
		pg_log_error_hint("The source must be running, and its pg_hba.conf must admit a role with "
						  "REPLICATION to the database \"replication\".");
		exit(1);
	}
	NvwalCheckSource(source);
	check_owner(standby.backup.data_directory);
	if (standby.backup.slot != NULL)
		check_slot(source, standby.backup.slot, standby.backup.create_slot);
	check_transport(source, standby.transport);
	ask_for_inheritance(source);
	PQfinish(source);
}

static bool
is_host_setting(const NvwalSetting *setting, const void *unused)
{
	static const char *const names[] = {
		"nvwal_path",	   "nvwal_size",		"nvwal_emulate",		  "nvwal_memory",
		"nvwal_transport", "nvwal_rdma_listen", "nvwal_rdma_direct_write"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (pg_strcasecmp(setting->name, names[i]) == 0)
			return true;
	}
	return false;
}

/* Where the host's file is silent, the copied postgresql.conf would say what kind of ring this is.
 */
static void
override_source_medium(const char *data_directory, StringInfo settings)
{
	static const char *const names[] = {"nvwal_memory", "nvwal_emulate"};
	NvwalConfig copied = {0};
	NvwalConfig host = {0};
	NvwalError ignored;

	NvwalReadConfig(&copied, NvwalResolvePath("postgresql.conf", data_directory), false, &ignored);
	NvwalReadConfig(&host, standby.host_file, false, &ignored);
	for (size_t i = 0; i < lengthof(names); i++)
	{
		const NvwalSetting *inherited = NvwalFindSetting(&copied, names[i]);

		if (inherited == NULL || pg_strcasecmp(inherited->value, "off") == 0 ||
			NvwalFindSetting(&host, names[i]) != NULL)
			continue;
		appendStringInfoChar(settings, '\n');
		NvwalAddSetting(settings, names[i], "off");
		pg_log_info("the standby gets %s = 'off' in place of the source's '%s'", names[i],
					inherited->value);
	}
}

/* Take out of postgresql.auto.conf whatever would override the host's file. */
static void
defer_to_host_file(const char *data_directory)
{
	char *path = psprintf("%s/postgresql.auto.conf", data_directory);
	StringInfo kept = makeStringInfo();
	NvwalError err;

	if (!NvwalReadLinesExcept(path, is_host_setting, NULL, kept, &err))
		NvwalFatal(&err);
	if (standby.host_file != standby.config_file)
		override_source_medium(data_directory, kept);
	NvwalReplaceSettings(data_directory, kept);
}

/* The postgresql.conf that the standby will start with, which need not exist */
static const char *
find_config_file(const char *data_directory)
{
	NvwalCluster cluster;

	if (standby.config_file != NULL)
		return standby.config_file;
	return NvwalFindCluster(&cluster, data_directory)
		? cluster.config_file
		: NvwalResolvePath("postgresql.conf", data_directory);
}

/* The copied files may have been edited since the source started, and they count. */
static void
read_copied_settings(const char *data_directory, NvwalConfig *config)
{
	NvwalError ignored;

	/* What they include may not be on this host yet. */
	NvwalReadConfig(config, find_config_file(data_directory), false, &ignored);
	NvwalReadConfig(config, NvwalResolvePath("postgresql.auto.conf", data_directory), false,
					&ignored);
}

/* Set the transport, and end inherited settings that are true only of the source. */
void
ConfigureStandby(void)
{
	const char *data_directory = standby.backup.data_directory;
	StringInfo settings = makeStringInfo();

	NvwalAddSetting(settings, "nvwal_transport", standby.transport);
	NvwalAddSetting(settings, "nvwal_rdma_listen", "");
	NvwalAddSetting(settings, "nvwal_rdma_direct_write", "off");
	if (standby.backup.slot == NULL)
		NvwalAddSetting(settings, "primary_slot_name", "");
	read_copied_settings(data_directory, &standby.inherited);
	NvwalClearLeftovers(&standby.inherited, standby.from_primary, settings);
	NvwalWriteSettings(data_directory, settings);
	if (standby.host_file != NULL)
		defer_to_host_file(data_directory);

	/* The server refuses the permissions that mkdir usually gives. */
	if (chmod(data_directory, pg_dir_create_mode) != 0)
		pg_fatal("could not change permissions of directory \"%s\": %m", data_directory);
}

static void
print_pg_ctlcluster(const NvwalCluster *cluster, const char *pg_ctl)
{
	PQExpBuffer name = createPQExpBuffer();
	char *programs = pg_strdup(pg_ctl);

	get_parent_directory(programs);
	if (cluster->server == NULL)
	{
		pg_log_warning("pg_ctlcluster would start Debian's server, which refuses nvwal's settings");
		pg_log_warning_hint("First add \"-p %s/postgres\" to pg_ctl_options in \"%s\".", programs,
							cluster->pg_ctl_file);
	}
	appendShellStringNoError(name, cluster->name);
	printf("The standby is ready.  Start it with:\n\n    sudo pg_ctlcluster %s %s start\n\n",
		   PG_MAJORVERSION, name->data);
	destroyPQExpBuffer(name);
}

static void
print_pg_ctl(const char *pg_ctl)
{
	PQExpBuffer command = createPQExpBuffer();
	bool has_own_files = standby.config_file != NULL;
	char *directory =
		pg_strdup(has_own_files ? standby.config_file : standby.backup.data_directory);

	if (has_own_files)
		get_parent_directory(directory);
	else if (access(psprintf("%s/postgresql.conf", directory), F_OK) != 0)
	{
		pg_log_warning("the source keeps its configuration files outside its data directory");
		pg_log_warning_hint(
			"Give the standby a postgresql.conf and a pg_hba.conf before you start it.");
	}
	appendShellStringNoError(command, pg_ctl);
	appendPQExpBufferStr(command, " -D ");
	appendShellStringNoError(command, directory);
	printf("The standby is ready.  %s it with:\n\n    %s -l logfile start\n\n",
		   has_own_files ? "Start"
						 : "It has the source's port and listen_addresses; change\n"
						   "them if need be, and start",
		   command->data);
	destroyPQExpBuffer(command);
}

void
PrintHowToStart(const char *pg_ctl)
{
	NvwalCluster cluster;

	if (standby.host_file != NULL && standby.host_file != standby.config_file)
		printf("The standby's postgresql.conf has to include \"%s\".\n", standby.host_file);
	if (NvwalFindCluster(&cluster, standby.backup.data_directory))
		print_pg_ctlcluster(&cluster, pg_ctl);
	else
		print_pg_ctl(pg_ctl);
}
