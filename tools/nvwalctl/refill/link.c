/*
 * link.c
 *	  A connection to a source, on which nothing waits for ever.
 *
 * connect_timeout also bounds each wait for an answer.  No message repeats a
 * connection string, since that may hold a password.
 */
#include "postgres_fe.h"

#include "common/string.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/refill/link.h"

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

/* The same role on the same server, though the string may list several; if that is allowed. */
bool
ConnectForSql(const Link *replication, Link *sql)
{
	const PGconn *first = replication->conn;
	PQconninfoOption *options = PQconninfo(replication->conn);
	const char *database = OptionValue(options, "dbname");
	const char *own_keywords[] = {"host", "hostaddr", "port", "replication", "dbname"};
	const char *own_values[] = {
		PQhost(first), PQhostaddr(first), PQport(first), "false",
		database != NULL && strcmp(database, PQuser(first)) != 0 ? database : "postgres"};
	const char *keywords[128] = {0};
	const char *values[lengthof(keywords)] = {0};
	size_t count = 0;

	/* Of two values for a keyword, the later counts. */
	for (; options[count].keyword != NULL && count + lengthof(own_values) + 1 < lengthof(values);
		 count++)
	{
		keywords[count] = options[count].keyword;
		values[count] = options[count].val;
	}
	memcpy((void *) &keywords[count], (const void *) own_keywords, sizeof(own_keywords));
	memcpy((void *) &values[count], (const void *) own_values, sizeof(own_values));

	*sql = *replication;
	sql->conn = PQconnectdbParams(keywords, values, false);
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
