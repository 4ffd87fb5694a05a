/*
 * connection.c
 *	  Connection strings, and a link to a server on which nothing waits for ever.
 *
 * connect_timeout also bounds each wait for an answer.  No message repeats a
 * connection string, since that may hold a password.
 */
#include "postgres_fe.h"

#include "common/string.h"
#include "fe_utils/string_utils.h"
#include "tools/nvwalctl/connection.h"
#include "tools/nvwalctl/output.h"

#define DEFAULT_TIMEOUT "15"

/* NULL if it is not set, or is empty. */
char *
OptionValue(const PQconninfoOption *options, const char *keyword)
{
	for (; options->keyword != NULL; options++)
	{
		if (strcmp(options->keyword, keyword) == 0 && options->val != NULL &&
			options->val[0] != '\0')
			return pg_strdup(options->val);
	}
	return NULL;
}

/* To be appended to a connection string, in which the last value counts */
char *
ConninfoPair(const char *keyword, const char *value)
{
	PQExpBuffer pair = createPQExpBuffer();

	appendPQExpBuffer(pair, " %s=", keyword);
	appendConnStrVal(pair, value);
	return pair->data;
}

char *
ConninfoText(const PQconninfoOption *options, bool with_password)
{
	char *text = "";

	for (; options->keyword != NULL; options++)
	{
		if (options->val != NULL && (with_password || strcmp(options->keyword, "password") != 0))
			text = psprintf("%s%s", text, ConninfoPair(options->keyword, options->val));
	}
	return text;
}

/* To be appended too: the very server that was reached, of the several that a string may name */
char *
ConninfoOfServer(const PGconn *connection)
{
	return psprintf("%s%s%s", ConninfoPair("host", PQhost(connection)),
					ConninfoPair("hostaddr", PQhostaddr(connection)),
					ConninfoPair("port", PQport(connection)));
}

pg_noreturn static void
give_up(const Link *link, const char *reason)
{
	char *detail = pg_strdup(reason);
	NvwalError err;

	pg_strip_crlf(detail);
	NvwalFail(&err, NVWAL_ERROR_CONNECTION, "could not read WAL from \"%s\"", link->label);
	NvwalDetail(&err, "%s", detail);
	NvwalHint(&err, "Put that right and run this again, or leave that source out.");
	Fail(&err);
}

void
LinkFailed(const Link *link)
{
	const char *reason = PQerrorMessage(link->conn);

	give_up(link, reason[0] != '\0' ? reason : "It has not sent what was asked for.");
}

static void
require_valid_syntax(const char *connection_string, int number)
{
	PQconninfoOption *options = PQconninfoParse(connection_string, NULL);
	NvwalError err;

	if (options == NULL)
	{
		NvwalFail(&err, NVWAL_ERROR_REFUSED,
				  "source number %d is neither a folder nor a valid connection string", number);
		NvwalHint(&err, "Write it as \"host=NAME port=NUMBER user=NAME\", or as a URI.");
		Fail(&err);
	}
	PQconninfoFree(options);
}

/* "number" says which --from it was. */
Link
ConnectForReplication(const char *connection_string, int number)
{
	const char *keywords[] = {"connect_timeout", "fallback_application_name", "dbname",
							  "replication", NULL};
	const char *values[] = {DEFAULT_TIMEOUT, "nvwalctl", connection_string, "true", NULL};
	PQconninfoOption *options;
	const char *timeout;
	Link link;

	require_valid_syntax(connection_string, number);
	link.conn = PQconnectdbParams(keywords, values, true);
	link.label = psprintf("host=%s port=%s", PQhost(link.conn), PQport(link.conn));
	if (PQstatus(link.conn) != CONNECTION_OK)
		LinkFailed(&link);

	options = PQconninfo(link.conn);
	timeout = OptionValue(options, "connect_timeout");
	link.timeout = timeout != NULL ? atoi(timeout) : 0;
	PQconninfoFree(options);
	return link;
}

/* The same role on the same server, if that is allowed. */
bool
ConnectForSql(const Link *replication, Link *sql)
{
	PQconninfoOption *options = PQconninfo(replication->conn);
	const char *database = OptionValue(options, "dbname");

	if (database == NULL || strcmp(database, PQuser(replication->conn)) == 0)
		database = "postgres";
	*sql = *replication;
	sql->conn = PQconnectdb(psprintf("%s%s%s replication=false", ConninfoText(options, true),
									 ConninfoOfServer(replication->conn),
									 ConninfoPair("dbname", database)));
	PQconninfoFree(options);
	return PQstatus(sql->conn) == CONNECTION_OK;
}

static void
wait_for_input(const Link *link)
{
	pg_usec_time_t deadline =
		link->timeout > 0 ? PQgetCurrentTimeUSec() + link->timeout * INT64CONST(1000000) : -1;

	if (PQsocketPoll(PQsocket(link->conn), true, false, deadline) == 0)
		give_up(link, psprintf("It has not answered for %d seconds.", link->timeout));
	if (!PQconsumeInput(link->conn))
		LinkFailed(link);
}

/* The last result of the command, or the one that begins a COPY.  It may be an ERROR. */
PGresult *
LastResult(const Link *link)
{
	PGresult *last = NULL;

	while (PQresultStatus(last) != PGRES_COPY_BOTH && PQresultStatus(last) != PGRES_COPY_IN)
	{
		PGresult *next;

		while (PQisBusy(link->conn))
			wait_for_input(link);
		if ((next = PQgetResult(link->conn)) == NULL)
			break;
		PQclear(last);
		last = next;
	}
	if (PQstatus(link->conn) != CONNECTION_OK)
		LinkFailed(link);
	return last;
}

PGresult *
RunCommand(const Link *link, const char *command)
{
	if (!PQsendQuery(link->conn, command))
		LinkFailed(link);
	return LastResult(link);
}

/* One column of a command's one row.  NULL if it is null, or if the server will not say. */
char *
AskFor(const Link *link, const char *command, int column)
{
	PGresult *result = RunCommand(link, command);
	char *value =
		PQntuples(result) == 1 && PQnfields(result) > column && !PQgetisnull(result, 0, column)
		? pg_strdup(PQgetvalue(result, 0, column))
		: NULL;

	PQclear(result);
	return value;
}

/* As PQgetCopyData(): the message's length, or -1 once the server has ended the COPY. */
int
ReceiveCopyData(const Link *link, char **message)
{
	int length;

	while ((length = PQgetCopyData(link->conn, message, true)) == 0)
		wait_for_input(link);
	if (length < -1)
		LinkFailed(link);
	return length;
}
