/*
 * server.c
 *	  A running server as a source, over the replication protocol.
 *
 * Each segment is a stream of its own, so no walsender waits for us while we
 * read other sources.  We report no position, and so never stand in for a
 * synchronous standby.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "tools/nvwalctl/connection.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/refill/source.h"

#define UNDEFINED_FILE "58P01"

/* A type byte, the WAL's start, the server's end and a time */
#define WAL_MESSAGE_HEADER (1 + 3 * (int) sizeof(uint64))

/* How long a standby's replay may stand still before we stop waiting for it */
#define REPLAY_POLL_MS 100
#define REPLAY_PATIENCE_MS 2000

typedef struct Server
{
	Link link;
	TimeLineID timeline;
	XLogRecPtr end; /* of what it will send */
} Server;

/* A status update that claims nothing keeps wal_sender_timeout away. */
static void
answer_keepalive(const Link *link, const char *message, int length)
{
	const char update[1 + 4 * sizeof(uint64) + 1] = {'r'};

	if (message[length - 1] != 0 &&
		(PQputCopyData(link->conn, update, sizeof(update)) < 0 || PQflush(link->conn) != 0))
		LinkFailed(link);
}

/* Take in the stream that begins at "start", until "wanted" bytes have come or it ends. */
static size_t
receive_wal(const Link *link, char *buffer, XLogRecPtr start, size_t wanted)
{
	size_t got = 0;
	bool ended = false;
	char *message;
	int length;

	while ((length = ReceiveCopyData(link, &message)) > 0)
	{
		uint64 expected = pg_hton64(start + got);

		if (message[0] == 'k' && !ended)
			answer_keepalive(link, message, length);
		if (message[0] == 'w' && length > WAL_MESSAGE_HEADER &&
			memcmp(message + 1, &expected, sizeof(expected)) == 0)
		{
			size_t taken = Min((size_t) (length - WAL_MESSAGE_HEADER), wanted - got);

			memcpy(buffer + got, message + WAL_MESSAGE_HEADER, taken);
			got += taken;
		}
		PQfreemem(message);

		/* If this fails, so does the next read. */
		if (got == wanted && !ended)
			ended = PQputCopyEnd(link->conn, NULL) > 0;
	}
	return got;
}

static size_t
fetch(Source *source, XLogSegNo segno)
{
	const Server *server = source->private_data;
	const Link *link = &server->link;
	XLogRecPtr start = segno * SegmentSize(source);
	XLogRecPtr end = Min(start + SegmentSize(source), server->end);
	char command[64];
	const char *state;
	PGresult *result;
	size_t got = 0;

	if (start >= end)
		return 0;
	snprintf(command, sizeof(command), "START_REPLICATION %X/%X TIMELINE %u",
			 LSN_FORMAT_ARGS(start), TimelineBefore(&source->history, end));
	result = RunCommand(link, command);
	if (PQresultStatus(result) == PGRES_COPY_BOTH)
	{
		PQclear(result);
		got = receive_wal(link, source->bytes, start, end - start);
		result = LastResult(link);
	}

	/* A segment that it has removed is no failure: another source may have it. */
	state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	if (got < end - start && (state == NULL || strcmp(state, UNDEFINED_FILE) != 0))
		LinkFailed(link);
	PQclear(result);
	return got;
}

/* A server's segments have no holes, so its last two say whether it has anything later. */
static XLogSegNo
next_segment(Source *source, XLogSegNo segno)
{
	XLogSegNo last = (((Server *) source->private_data)->end - 1) / SegmentSize(source);

	return segno >= last ? NO_SEGMENT : Max(segno + 1, last - 1);
}

static char *
history_file(Source *source, TimeLineID timeline)
{
	const Server *server = source->private_data;

	return timeline > 1 ? AskFor(&server->link, psprintf("TIMELINE_HISTORY %u", timeline), 1)
						: NULL;
}

static void
identify(Source *source)
{
	Server *server = source->private_data;
	PGresult *result = RunCommand(&server->link, "IDENTIFY_SYSTEM");

	if (PQntuples(result) != 1 || PQnfields(result) < 3)
		LinkFailed(&server->link);
	RequireSameCluster(source, strtou64(PQgetvalue(result, 0, 0), NULL, 10));
	server->timeline = strtoul(PQgetvalue(result, 0, 1), NULL, 10);
	server->end = LsnFromText(PQgetvalue(result, 0, 2));
	PQclear(result);
}

/* The name that its walreceiver gives, if we may see primary_conninfo. */
static const char *
standby_name(const Link *link)
{
	const char *conninfo = AskFor(link, "SHOW primary_conninfo", 0);
	PQconninfoOption *options =
		conninfo != NULL && conninfo[0] != '\0' ? PQconninfoParse(conninfo, NULL) : NULL;
	const char *name;

	if (options == NULL)
		return NULL;
	name = OptionValue(options, "application_name");
	PQconninfoFree(options);
	if (name == NULL)
		name = AskFor(link, "SHOW cluster_name", 0);
	return name == NULL || name[0] != '\0' ? name : "walreceiver";
}

/* How far a standby has received WAL, by nvwal_status, which any role may read. */
static XLogRecPtr
received_by_status(const char *status)
{
	static const char key[] = "\"received\": \"";
	const char *received = status != NULL ? strstr(status, key) : NULL;

	return received != NULL ? LsnFromText(received + strlen(key)) : InvalidXLogRecPtr;
}

/*
 * The same by SQL, or the highest position if its replay has more to do and
 * nobody knows how much.  Replay that waits for WAL has done all that it can:
 * what was received beyond that is only the start of a record.
 */
static XLogRecPtr
received_by_sql(const Link *sql)
{
	return LsnFromText(
		AskFor(sql,
			   "SELECT CASE WHEN EXISTS (SELECT FROM pg_catalog.pg_stat_activity"
			   " WHERE backend_type = 'startup' AND wait_event = 'RecoveryRetrieveRetryInterval')"
			   " THEN pg_catalog.pg_last_wal_replay_lsn()"
			   " ELSE COALESCE(pg_catalog.pg_last_wal_receive_lsn(), 'FFFFFFFF/FFFFFFFF') END",
			   0));
}

static bool
status_has(const char *status, const char *text)
{
	return status != NULL && strstr(status, text) != NULL;
}

/* For how many milliseconds a memory ring may keep WAL undrained; 0 for any other. */
static int
drain_interval(const Link *link, const char *status)
{
	const char *value = status_has(status, "\"medium\": \"memory\"")
		? AskFor(link, "SHOW nvwal_drain_interval", 0)
		: NULL;

	return value != NULL ? atoi(value) * (strstr(value, "ms") != NULL ? 1 : 1000) : 0;
}

/* A walreceiver's position is null or a segment's start, until it has received something. */
static bool
has_streamed_since_start(const Source *source, const Link *sql)
{
	return LsnFromText(AskFor(sql, "SELECT pg_catalog.pg_last_wal_receive_lsn()", 0)) %
		SegmentSize(source) !=
		0;
}

/*
 * A standby sends what it has replayed, and what it has received since it was
 * started.  After a restart, it therefore holds more than it admits until replay
 * has caught up.  Wait for that, as long as replay moves.  From a memory ring it
 * sends only what it has drained, so wait for that too.
 */
static void
wait_for_replay(Source *source, const char *status, const Link *sql)
{
	Server *server = source->private_data;
	int patience = REPLAY_PATIENCE_MS + drain_interval(&server->link, status);

	/* With a full pg_wal, replay waits for WAL although the ring has more. */
	bool was_stranded = status_has(status, "\"was_stranded\": true");
	XLogRecPtr received = received_by_status(status);
	XLogRecPtr least = PG_UINT64_MAX;

	for (int waited = 0; waited < patience; waited += REPLAY_POLL_MS)
	{
		XLogRecPtr before = server->end;
		XLogRecPtr answer = sql != NULL && !was_stranded ? received_by_sql(sql) : InvalidXLogRecPtr;

		/* The lowest answer counts, so that WAL that is still arriving cannot keep us waiting. */
		if (!XLogRecPtrIsInvalid(answer))
			received = least = Min(least, answer);
		identify(source);
		if (server->end >= received)
			break;
		if (server->end != before)
			waited = 0;
		ShowProgress("waiting for a source's replay, which is", server->end);
		pg_usleep(REPLAY_POLL_MS * 1000L);
	}

	if (XLogRecPtrIsInvalid(received))
		source->doubt = "it does not say whether it has sent all that it holds; let this role "
						"connect to database \"postgres\", or stop it and give its pg_wal";
	else if (server->end < received)
	{
		source->withholds_up_to = received;
		source->doubt = status_has(status, "\"medium\": \"memory\"")
			? "it holds WAL that it will not send before it has drained or replayed it; see that its "
			  "pg_wal has room and its replay goes on, or stop it and give its pg_wal"
			: "it holds WAL that it will not send before it has replayed it; let its "
			  "replay finish, or stop it and give its pg_wal";
	}
}

static void
examine_standby(Source *source, const char *status)
{
	const Link *link = &((Server *) source->private_data)->link;
	Link sql;
	bool has_sql = ConnectForSql(link, &sql);

	source->name = standby_name(link);
	wait_for_replay(source, status, has_sql ? &sql : NULL);
	if (!status_has(status, "\"medium\": ") && !(has_sql && has_streamed_since_start(source, &sql)))
		source->custody = CUSTODY_DOUBTFUL;
	PQfinish(sql.conn);
}

Source *
OpenServer(const char *connection_string, int number, const Source *own)
{
	static const SourceMethods methods = {"server", fetch, next_segment, history_file};
	Source *source = NewSource(&methods, own->control);
	Server *server = palloc0_object(Server);
	const Link *link = &server->link;
	const char *in_recovery;
	const char *status;

	server->link = ConnectForReplication(connection_string, number);
	source->private_data = server;
	source->label = link->label;
	source->identity = psprintf(
		"%s %s", PQhostaddr(link->conn)[0] != '\0' ? PQhostaddr(link->conn) : PQhost(link->conn),
		PQport(link->conn));
	identify(source);

	status = AskFor(link, "SHOW nvwal_status", 0);
	in_recovery = PQparameterStatus(link->conn, "in_hot_standby");
	source->has_forgotten = status_has(status, "\"forgotten\": true");
	source->custody = CUSTODY_SURE;
	source->is_primary = in_recovery != NULL && strcmp(in_recovery, "off") == 0;
	if (!source->is_primary)
		examine_standby(source, status);
	source->history =
		ParseHistory(history_file(source, server->timeline), server->timeline, source->label);
	return source;
}
