/*
 * checks.c
 *	  Whether the standby will be able to start, and to follow its source.
 *
 * Whether the copy can be made (directories, room, the ring's medium) is for
 * pg_basebackup to check, which it does before it copies anything.
 */
#include "postgres_fe.h"

#include <sys/stat.h>
#include <unistd.h>

#include "basebackup/nvwal-basebackup/checks.h"
#include "basebackup/source.h"
#include "common/logging.h"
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

/* Exits if it will not. */
void
CheckStandby(PGconn *source, const Arguments *arguments)
{
	NvwalCheckSource(source);
	check_owner(arguments->data_directory);
	if (arguments->slot != NULL)
		check_slot(source, arguments->slot, arguments->create_slot);
	check_transport(source, arguments->transport);
}
