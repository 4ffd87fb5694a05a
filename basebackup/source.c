/*
 * source.c
 *	  Questions for the server that a backup is taken from.
 */
#include "postgres_fe.h"

#include "basebackup/source.h"
#include "common/logging.h"
#include "core/frontend/options.h"
#include "streamutil.h"

#define SQLSTATE_UNDEFINED_OBJECT "42704"

bool
NvwalResultIs(const PGresult *result, const char *sqlstate)
{
	const char *actual = PQresultErrorField(result, PG_DIAG_SQLSTATE);

	return actual != NULL && strcmp(actual, sqlstate) == 0;
}

/* A setting's value, malloc'd; or NULL if the server has no such setting. */
char *
NvwalSourceSetting(PGconn *source, const char *name)
{
	char *command = psprintf("SHOW %s", name);
	PGresult *result = PQexec(source, command);
	char *value = NULL;

	if (PQresultStatus(result) == PGRES_TUPLES_OK && PQntuples(result) == 1)
		value = pg_strdup(PQgetvalue(result, 0, 0));
	else if (!NvwalResultIs(result, SQLSTATE_UNDEFINED_OBJECT))
		pg_fatal("could not send replication command \"%s\": %s", command, PQerrorMessage(source));
	PQclear(result);
	pg_free(command);
	return value;
}

uint64
NvwalSourceSystemIdentifier(PGconn *source)
{
	char *text;
	uint64 system_identifier;

	if (!RunIdentifySystem(source, &text, NULL, NULL, NULL))
		exit(1);
	system_identifier = strtou64(text, NULL, 10);
	pg_free(text);
	return system_identifier;
}

static void
check_build_option(PGconn *source, const char *name, const char *ours)
{
	char *theirs = NvwalSourceSetting(source, name);

	if (theirs != NULL && strcmp(theirs, ours) != 0)
		pg_fatal("source server was built with %s %s, but nvwal with %s", name, theirs, ours);
	pg_free(theirs);
}

/* Exit unless our server can run on a copy of the source. */
void
NvwalCheckSource(PGconn *source)
{
	if (PQserverVersion(source) / 10000 != PG_MAJORVERSION_NUM)
	{
		pg_log_error("source server is PostgreSQL %s, but nvwal is PostgreSQL %s",
					 PQparameterStatus(source, "server_version"), PG_MAJORVERSION);
		pg_log_error_hint("Upgrade the source first: a copy runs only on the same major version.");
		exit(1);
	}
	check_build_option(source, "block_size", CppAsString2(BLCKSZ));
	check_build_option(source, "wal_block_size", CppAsString2(XLOG_BLCKSZ));
}

/* In MB; the default if the source is stock PostgreSQL. */
int
NvwalSourceRingSize(PGconn *source)
{
	char *setting = NvwalSourceSetting(source, "nvwal_size");
	int size_mb = NVWAL_DEFAULT_SIZE_MB;

	if (setting != NULL && !NvwalParseSize(setting, &size_mb))
		pg_fatal("source server reports the invalid nvwal_size \"%s\"", setting);
	pg_free(setting);
	return size_mb;
}

bool
NvwalSourceStatusHas(PGconn *source, const char *text)
{
	char *status = NvwalSourceSetting(source, "nvwal_status");
	bool has = status != NULL && strstr(status, text) != NULL;

	pg_free(status);
	return has;
}
