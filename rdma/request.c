/*
 * request.c
 *	  Asking for RDMA on the ordinary replication connection.
 *
 * A refusal leaves that connection ready for START_REPLICATION.
 */
#include "c.h"

#include "rdma/deadline.h"
#include "rdma/protocol.h"
#include "rdma/request.h"

/* What PostgreSQL without nvwal says, on a physical and a database connection */
#define SQLSTATE_FEATURE_NOT_SUPPORTED "0A000"
#define SQLSTATE_SYNTAX_ERROR "42601"

static bool
connection_failed(PGconn *conn, NvwalError *err)
{
	const char *message = PQerrorMessage(conn);

	return NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not ask for RDMA: %.*s",
					 (int) strcspn(message, "\n"), message);
}

static bool
refused(PGconn *conn, const PGresult *result, NvwalError *err)
{
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);

	if (state == NULL)
		return connection_failed(conn, err);
	if (strcmp(state, SQLSTATE_FEATURE_NOT_SUPPORTED) == 0 ||
		strcmp(state, SQLSTATE_SYNTAX_ERROR) == 0)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION,
				  "sending server cannot use RDMA: it is PostgreSQL without nvwal");
		return NvwalHint(err, "Run nvwal there, or " NVWAL_RDMA_TCP_REMEDY ".");
	}
	NvwalFail(err, NVWAL_ERROR_CONNECTION, "sending server cannot use RDMA: %s",
			  PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
	NvwalDetail(err, "%s", detail != NULL ? detail : "");
	return NvwalHint(err, "%s", hint != NULL ? hint : "");
}

static bool
await_input(PGconn *conn, NvwalRdmaWait wait, int64 deadline, NvwalError *err)
{
	while (PQisBusy(conn))
	{
		if (!NvwalWaitUntil(wait, PQsocket(conn), deadline, err))
			return false;
		if (!PQconsumeInput(conn))
			return connection_failed(conn, err);
	}
	return true;
}

/* Finish the command that was sent.  Returns its result, or NULL. */
static PGresult *
await_result(PGconn *conn, ExecStatusType expected, NvwalRdmaWait wait, NvwalError *err)
{
	/* The sender's own time limit comes first, and leaves the connection usable. */
	int64 deadline = NvwalDeadline(2L * NVWAL_SETUP_TIMEOUT_MS);
	PGresult *first = NULL;

	while (await_input(conn, wait, deadline, err))
	{
		PGresult *next = PQgetResult(conn);

		if (next == NULL)
		{
			if (PQresultStatus(first) == expected)
				return first;
			refused(conn, first, err);
			break;
		}
		if (first == NULL)
			first = next;
		else
			PQclear(next);
	}
	PQclear(first);
	return NULL;
}

/* The row is: protocol version, address, port, and the secret as bytea. */
static bool
parse_offer(const PGresult *result, char *address, NvwalRdmaOffer *offer)
{
	unsigned char *secret;
	size_t length = 0;

	if (PQntuples(result) != 1 || PQnfields(result) < 4 ||
		strlcpy(address, PQgetvalue(result, 0, 1), NVWAL_MAX_ADDRESS) >= NVWAL_MAX_ADDRESS)
		return false;
	offer->version = atoi(PQgetvalue(result, 0, 0));
	offer->port = atoi(PQgetvalue(result, 0, 2));

	secret = PQunescapeBytea((unsigned char *) PQgetvalue(result, 0, 3), &length);
	explicit_bzero(PQgetvalue(result, 0, 3), PQgetlength(result, 0, 3));
	if (secret == NULL)
		return false;
	memcpy(offer->secret, secret, Min(length, sizeof(offer->secret)));
	explicit_bzero(secret, length);
	PQfreemem(secret);
	return length == sizeof(offer->secret) && offer->version > 0 &&
		offer->version <= NVWAL_RDMA_VERSION && offer->port > 0 && offer->port <= PG_UINT16_MAX;
}

/* "address" has room for NVWAL_MAX_ADDRESS bytes. */
bool
NvwalRequestOffer(PGconn *conn, NvwalRdmaWait wait, char *address, NvwalRdmaOffer *offer,
				  NvwalError *err)
{
	PGresult *result;
	bool valid;

	if (!PQsendQuery(conn, NVWAL_RDMA_OFFER_COMMAND " " CppAsString2(NVWAL_RDMA_VERSION)))
		return connection_failed(conn, err);
	result = await_result(conn, PGRES_TUPLES_OK, wait, err);
	if (result == NULL)
		return false;
	valid = parse_offer(result, address, offer);
	PQclear(result);
	return valid || NvwalFail(err, NVWAL_ERROR_CONNECTION, "received an invalid RDMA offer");
}

/* Tell the sender to wait for our connection; NvwalAwaitAccept() must follow. */
bool
NvwalRequestAccept(PGconn *conn, bool direct_write, NvwalError *err)
{
	const char *command = direct_write ? NVWAL_RDMA_ACCEPT_COMMAND NVWAL_RDMA_DIRECT_WRITE_OPTION
									   : NVWAL_RDMA_ACCEPT_COMMAND;

	return PQsendQuery(conn, command) || connection_failed(conn, err);
}

bool
NvwalAwaitAccept(PGconn *conn, NvwalRdmaWait wait, NvwalError *err)
{
	PGresult *result = await_result(conn, PGRES_COMMAND_OK, wait, err);
	bool accepted = result != NULL;

	PQclear(result);
	return accepted;
}
