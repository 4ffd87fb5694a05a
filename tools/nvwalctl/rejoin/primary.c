/*
 * primary.c
 *	  The primary that a server is to follow, as seen over an SQL connection.
 *
 * This only reads, and needs no more rights than pg_rewind does.
 */
#include "postgres_fe.h"

#include "access/xlog_internal.h"
#include "common/connect.h"
#include "tools/nvwalctl/rejoin/rejoin.h"
#include "tools/nvwalctl/steps.h"

#define CHUNK_SIZE ((size_t) 1024 * 1024)

/* libpq's reason for a failure may quote the password, so it is not passed on. */
PQconninfoOption *
ParseConninfo(const char *text, const char *option)
{
	PQconninfoOption *options = PQconninfoParse(text, NULL);

	if (options == NULL)
		Decline(psprintf("%s is not a valid connection string", option), NULL,
				"Write it like \"host=beta user=postgres\", or as a postgresql:// URI.");
	return options;
}

char *
ConnectionError(const PGconn *connection)
{
	const char *text = PQerrorMessage(connection);

	return pnstrdup(text, Max(strlen(text), 1) - 1);
}

static PGresult *
run_query(const Primary *primary, const char *query, int count, const char *const *parameters,
		  bool binary)
{
	PGresult *result =
		PQexecParams(primary->connection, query, count, NULL, parameters, NULL, NULL, binary);

	if (PQresultStatus(result) != PGRES_TUPLES_OK)
		Decline(psprintf("a query failed on %s", primary->name),
				ConnectionError(primary->connection), "Put this right, and run the command again.");
	return result;
}

/* "parameter" is $1, or NULL. */
PGresult *
AskPrimary(const Primary *primary, const char *query, const char *parameter)
{
	return run_query(primary, query, parameter != NULL, &parameter, false);
}

static bool
is_true(const Primary *primary, const char *query, const char *parameter)
{
	PGresult *result = AskPrimary(primary, query, parameter);
	bool answer = strcmp(PQgetvalue(result, 0, 0), "t") == 0;

	PQclear(result);
	return answer;
}

bool
PrimaryHasFile(const Primary *primary, const char *path)
{
	return is_true(primary, "SELECT size IS NOT NULL FROM pg_stat_file($1, true)", path);
}

static PGresult *
read_chunk(const Primary *primary, const char *path, size_t offset, size_t length)
{
	char numbers[2][32];
	const char *parameters[] = {path, numbers[0], numbers[1]};

	snprintf(numbers[0], sizeof(numbers[0]), "%zu", offset);
	snprintf(numbers[1], sizeof(numbers[1]), "%zu", length);
	return run_query(primary, "SELECT pg_read_binary_file($1, $2, $3, true)", 3, parameters, true);
}

/* Returns false if the file is missing, or is shorter. */
bool
ReadPrimaryFile(const Primary *primary, const char *path, char *buffer, size_t length)
{
	bool whole = true;

	for (size_t offset = 0; whole && offset < length; offset += CHUNK_SIZE)
	{
		size_t wanted = Min(CHUNK_SIZE, length - offset);
		PGresult *result = read_chunk(primary, path, offset, wanted);

		whole = PQgetlength(result, 0, 0) == wanted;
		if (whole)
			memcpy(buffer + offset, PQgetvalue(result, 0, 0), wanted);
		PQclear(result);
	}
	return whole;
}

/* A small file, or NULL if it is missing */
char *
PrimaryFileText(const Primary *primary, const char *path)
{
	PGresult *result = read_chunk(primary, path, 0, CHUNK_SIZE);
	char *text = PQgetisnull(result, 0, 0) ? NULL : pg_strdup(PQgetvalue(result, 0, 0));

	PQclear(result);
	return text;
}

static void
open_connection(Primary *primary)
{
	char *conninfo = ConninfoText(primary->options, true);
	bool names_database = getenv("PGDATABASE") != NULL || getenv("PGSERVICE") != NULL ||
		OptionValue(primary->options, "service") != NULL;

	primary->connection =
		PQconnectdb(psprintf("fallback_application_name=nvwalctl %s %s%s",
							 getenv("PGCONNECT_TIMEOUT") != NULL ? "" : "connect_timeout=30",
							 names_database ? "" : "dbname=postgres", conninfo));
	if (PQstatus(primary->connection) != CONNECTION_OK)
		Decline("could not connect to the primary", ConnectionError(primary->connection),
				"Check --from, and that the primary is running.");
	primary->name = psprintf("the server at \"%s\", port %s", PQhost(primary->connection),
							 PQport(primary->connection));
	PQclear(AskPrimary(primary, ALWAYS_SECURE_SEARCH_PATH_SQL, NULL));
}

static void
require_primary(const Primary *primary)
{
	if (PQserverVersion(primary->connection) / 10000 != PG_MAJORVERSION_NUM)
		Decline(psprintf("%s is not PostgreSQL %s", primary->name, PG_MAJORVERSION), NULL,
				"Check --from.");
	if (is_true(primary, "SELECT pg_is_in_recovery()", NULL))
		Decline(psprintf("%s is a standby", primary->name), NULL,
				"Name the primary in --from, or promote this standby first.");
}

static void
require_rights(const Primary *primary)
{
	static const char *const functions[] = {
		"pg_ls_dir(text, boolean, boolean)",
		"pg_stat_file(text, boolean)",
		"pg_read_binary_file(text)",
		"pg_read_binary_file(text, bigint, bigint, boolean)",
	};

	for (size_t i = 0; i < lengthof(functions); i++)
	{
		if (!is_true(primary, "SELECT has_function_privilege($1, 'EXECUTE')", functions[i]))
			Decline(psprintf("role \"%s\" may not read the primary's files",
							 PQuser(primary->connection)),
					psprintf("It lacks EXECUTE on function %s.", functions[i]),
					"Name a superuser in --from, or a role with the rights that pg_rewind needs.");
	}
}

/* A server in another container has a process ID that means nothing here. */
static void
require_another_server(const Primary *primary, const char *data_directory)
{
	char *own = TextOfFile(PathIn(data_directory, "postmaster.pid"));
	char *other = PrimaryFileText(primary, "postmaster.pid");

	if (own != NULL && other != NULL && strcmp(own, other) == 0)
		Decline(psprintf("%s is running in \"%s\"", primary->name, data_directory), NULL,
				"Name another server in --from.  If this directory is a copy of that server's, "
				"remove its postmaster.pid.");
}

static void
read_position(Primary *primary)
{
	PGresult *result = AskPrimary(primary,
								  "SELECT lsn, left(pg_walfile_name(lsn), 8) "
								  "FROM pg_current_wal_insert_lsn() lsn",
								  NULL);

	primary->end = LsnFromText(PQgetvalue(result, 0, 0));
	primary->timeline = strtoul(PQgetvalue(result, 0, 1), NULL, 16);
	PQclear(result);
	primary->full_page_writes =
		is_true(primary, "SELECT current_setting('full_page_writes')::boolean", NULL);
}

/* Return only if it is a primary of the cluster whose control file is "own". */
Primary *
ConnectToPrimary(const char *conninfo, const char *data_directory, const ControlFileData *own)
{
	Primary *primary = pg_malloc0_object(Primary);
	ControlFileData *control = &primary->control;

	primary->options = ParseConninfo(conninfo, "--from");
	open_connection(primary);
	require_primary(primary);
	require_rights(primary);
	if (!ReadPrimaryFile(primary, XLOG_CONTROL_FILE, (char *) control, sizeof(*control)) ||
		control->system_identifier != own->system_identifier)
		Decline(psprintf("%s belongs to another cluster", primary->name),
				psprintf("Its system identifier is " UINT64_FORMAT
						 ", and that of \"%s\" is " UINT64_FORMAT ".",
						 control->system_identifier, data_directory, own->system_identifier),
				"Check -D and --from.");
	require_another_server(primary, data_directory);
	read_position(primary);
	return primary;
}
