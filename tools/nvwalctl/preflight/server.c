/*
 * server.c
 *	  Connecting to the running server, and what it says of itself.
 *
 * No message repeats the connection string, since that may hold a password.
 */
#include "postgres_fe.h"

#include "tools/nvwalctl/connection.h"
#include "tools/nvwalctl/preflight/preflight.h"
#include "tools/nvwalctl/steps.h"
#include "utils/pidfile.h"

/*
 * These override what a database's owner has set for it.  Nothing may write, not
 * even a trigger on login, and no name may lead to a user's function.  Only a
 * superuser can turn event_triggers off, so no other role gets in and sees less.
 */
static const char session_options[] =
	"-c default_transaction_read_only=on -c event_triggers=off -c search_path=pg_catalog "
	"-c role=none -c statement_timeout=5min -c lock_timeout=15s -c transaction_timeout=0 "
	"-c idle_session_timeout=0 -c standard_conforming_strings=on -c jit_above_cost=-1 "
	"-c client_min_messages=error";

#define NOT_CHECKED \
	"its databases, roles' settings, replication slots, socket, background workers " \
	"and minor release were not checked"
#define CONNECT_REMEDY \
	"Say how to log in to this server as a superuser, with --connect=\"user=NAME host=...\"."

typedef struct Server
{
	const char *data_directory;
	const char *pid_file; /* its text */
	const char *connection_string;
	const char *first_database;
} Server;

static char *
pid_file_line(const Server *server, int number)
{
	char *rest = pg_strdup(server->pid_file);
	char *line = NULL;

	while (number-- > 0)
		line = strsep(&rest, "\n");
	return line != NULL ? line : "";
}

static const char *
host_of(const Server *server)
{
	const char *socket = pid_file_line(server, LOCK_FILE_LINE_SOCKET_DIR);
	const char *address = pid_file_line(server, LOCK_FILE_LINE_LISTEN_ADDR);

	if (socket[0] != '\0')
		return strchr("/@", socket[0]) != NULL ? socket : PathIn(server->data_directory, socket);
	if (strcmp(address, "*") == 0)
		return "localhost";
	if (strcmp(address, "0.0.0.0") == 0)
		return "127.0.0.1";
	return strcmp(address, "::") == 0 ? "::1" : address;
}

/*
 * A later keyword overrides an earlier one, unless its value is NULL.  Only the first
 * "dbname" is taken for a connection string, so a database's name may look like one.
 */
static PGconn *
connect_to(const Server *server, const char *database, const char *encoding)
{
	const char *keywords[] = {"host",	"port",	  "connect_timeout", "fallback_application_name",
							  "dbname", "dbname", "client_encoding", "options",
							  NULL};
	const char *values[] = {host_of(server),
							pid_file_line(server, LOCK_FILE_LINE_PORT),
							"15",
							"nvwalctl",
							server->connection_string,
							database,
							encoding,
							session_options,
							NULL};

	return PQconnectdbParams(keywords, values, true);
}

static char *
error_of(const PGconn *connection)
{
	char *error = pg_strdup(PQerrorMessage(connection));

	error[strcspn(error, "\n")] = '\0';
	return error;
}

/* Returns NULL, which libpq takes for no rows, after saying that this check was skipped. */
PGresult *
Ask(PGconn *connection, const char *name, const char *place, const char *query)
{
	PGresult *result = PQexec(connection, query);

	if (PQresultStatus(result) == PGRES_TUPLES_OK)
		return result;
	Finding(name, FINDING_SKIPPED, "Put that right, and run this again.",
			"could not look into %s: %s", place, error_of(connection));
	PQclear(result);
	return NULL;
}

/* NULL if that was skipped */
static const char *
ask_value(PGconn *connection, const char *name, const char *query)
{
	const PGresult *result = Ask(connection, name, "the server", query);

	return result != NULL ? PQgetvalue(result, 0, 0) : NULL;
}

/* The shared catalogs hold names in any encoding, and SQL_ASCII leaves them as they are. */
static PGconn *
connect_first(const Server *server)
{
	PGconn *connection = connect_to(server, server->first_database, "SQL_ASCII");
	const char *error = error_of(connection);
	const char *pid_file;

	if (PQstatus(connection) != CONNECTION_OK)
	{
		PQfinish(connection);
		connection = connect_to(server, "template1", "SQL_ASCII");
	}
	if (PQstatus(connection) != CONNECTION_OK)
		Finding("server", FINDING_SKIPPED, CONNECT_REMEDY, NOT_CHECKED ": %s", error);
	else if ((pid_file =
				  ask_value(connection, "server", "SELECT pg_read_file('postmaster.pid')")) != NULL)
	{
		if (strcmp(pid_file, server->pid_file) == 0)
			return connection;
		Finding("server", FINDING_SKIPPED, CONNECT_REMEDY,
				NOT_CHECKED ": the connection leads to another server than this directory's");
	}
	PQfinish(connection);
	return NULL;
}

static void
check_minor_release(const PGconn *connection)
{
	int version = PQserverVersion(connection);

	Finding("version", version > PG_VERSION_NUM ? FINDING_WARNING : FINDING_OK,
			"The move would undo the fixes in between.  Use an nvwal of that release or later.",
			"the running server is PostgreSQL %d.%d, and this one is " PG_VERSION, version / 10000,
			version % 10000);
}

/* Debian's server has another default than ours. */
static void
check_socket(const Directory *directory, const Server *server, PGconn *connection)
{
	const char *name = "unix_socket_directories";
	const char *socket = pid_file_line(server, LOCK_FILE_LINE_SOCKET_DIR);
	const char *source = ask_value(
		connection, "socket", psprintf("SELECT source FROM pg_settings WHERE name = '%s'", name));

	if (source == NULL)
		return;
	if (NvwalFindSetting(&directory->config, name) != NULL || strcmp(source, "command line") == 0 ||
		strcmp(socket, DEFAULT_PGSOCKET_DIR) == 0)
		Finding("socket", FINDING_OK, NULL, "it stays where it is");
	else
		Finding("socket", FINDING_PROBLEM,
				psprintf("Set %s = '%s' in \"%s\".", name, socket, directory->config_file),
				"it would move from \"%s\" to this server's default, \"" DEFAULT_PGSOCKET_DIR "\"",
				socket);
}

/* A setting as the files have it for the next start, or else its default */
static long
next_number(const Directory *directory, PGconn *connection, const char *name)
{
	const char *value = ConfiguredValue(directory, name);

	if (value[0] == '\0')
		value = ask_value(connection, "workers",
						  psprintf("SELECT boot_val FROM pg_settings WHERE name = '%s'", name));
	return value != NULL ? strtol(value, NULL, 0) : 0;
}

/*
 * The drainer registers before any extension's worker, so it is one of those that
 * would go without.  Parallel workers make do with what is left.  The launcher of
 * logical replication has its slot even on a standby, where it does not run.
 */
static void
check_workers(const Directory *directory, PGconn *connection)
{
	const char *preloaded = ConfiguredValue(directory, "shared_preload_libraries");
	long slots = next_number(directory, connection, "max_worker_processes");
	long needed = 1 + (next_number(directory, connection, "max_logical_replication_workers") > 0);
	long unseen = preloaded[0] != '\0';
	const char *others =
		ask_value(connection, "workers",
				  "SELECT count(*) FROM pg_stat_activity"
				  " WHERE backend_type NOT IN (SELECT backend_type FROM pg_stat_io)"
				  "  AND backend_type NOT IN ('archiver', 'parallel worker', 'nvwal drainer',"
				  "   'logical replication launcher')");
	Severity severity = FINDING_OK;

	if (others == NULL)
		return;
	needed += strtol(others, NULL, 10);

	/* No view shows a worker that uses no database, and any library may have one. */
	for (; *preloaded != '\0'; preloaded++)
		unseen += *preloaded == ',';
	if (needed + unseen > slots)
		severity = needed > slots ? FINDING_PROBLEM : FINDING_WARNING;
	Finding("workers", severity,
			psprintf("Raise max_worker_processes to %ld, on the standbys first.", needed + unseen),
			"with the drainer, %ld of %ld max_worker_processes are taken%s", needed, slots,
			severity == FINDING_WARNING ? ", and preloaded libraries may take more" : "");
}

/* template0 takes no connections, and has nothing but what initdb has put there. */
static void
check_databases(const Server *server, PGconn *first)
{
	PGresult *databases = Ask(
		first, "databases", "the server",
		"SELECT datname, CASE WHEN pg_encoding_to_char(encoding) IN ('SQL_ASCII', 'MULE_INTERNAL')"
		"  THEN 'SQL_ASCII' ELSE 'UTF8' END"
		" FROM pg_database WHERE datname <> 'template0' OR datallowconn ORDER BY 1");
	int seen = 0;

	for (int row = 0; row < PQntuples(databases); row++)
	{
		const char *name = PQgetvalue(databases, row, 0);
		PGconn *connection = connect_to(server, name, PQgetvalue(databases, row, 1));

		if (PQstatus(connection) == CONNECTION_OK)
		{
			CheckDatabaseNeeds(connection);
			seen++;
		}
		else
			Finding("databases", FINDING_SKIPPED,
					"Let this role connect to it (ALLOW_CONNECTIONS, pg_hba.conf), or drop it; "
					"then run this again.",
					"could not look into database \"%s\": %s", name, error_of(connection));
		PQfinish(connection);
	}
	if (!HasFinding("databases"))
		Finding("databases", FINDING_OK, NULL, "looked into all but template0, %d in all", seen);
	if (seen > 0)
		ReportNeedsMet();
	PQclear(databases);
}

static const char *
database_in(const char *connection_string)
{
	const PQconninfoOption *options = PQconninfoParse(connection_string, NULL);
	const char *database;

	if (options == NULL)
		Decline("the argument of --connect is not a valid connection string", NULL,
				"Write it as \"host=NAME port=NUMBER user=NAME\", or as a URI.");
	database = OptionValue(options, "dbname");
	return database != NULL ? database : "postgres";
}

void
CheckServer(const Directory *directory, const char *connection_string)
{
	Server server = {.data_directory = directory->path,
					 .pid_file = TextOfFile(PathIn(directory->path, "postmaster.pid")),
					 .connection_string =
						 connection_string != NULL ? connection_string : "dbname=postgres"};
	PGconn *connection;

	server.first_database = database_in(server.connection_string);
	if (server.pid_file == NULL || RunningServer(directory) == 0)
	{
		Finding("server", FINDING_SKIPPED,
				"Start the server that has run it so far, and run this again.",
				"it is stopped, so " NOT_CHECKED);
		return;
	}
	if ((connection = connect_first(&server)) == NULL)
		return;
	check_minor_release(connection);
	check_socket(directory, &server, connection);
	check_workers(directory, connection);
	CheckClusterNeeds(connection);
	check_databases(&server, connection);
	PQfinish(connection);
}
