/*
 * setup.c
 *	  Making an RDMA connection between two ends that share a secret.
 *
 * The receiver asks for an offer on the socket, tells the sender there to accept,
 * and then makes the handshake over RDMA.  A refusal at any step leaves the socket
 * ready for START_REPLICATION.  docs/rdma-protocol.md has the steps.
 *
 * Anyone on the network can send a connection request, or copy a real one.  A
 * request without proof of the secret is rejected at once.  A copy has that
 * proof, and is found out only when it cannot answer the sender's nonce.  Lest
 * copies use up the standby's time, each of its nonces gets one turn; and lest a
 * copy take that turn, the standby tries again with a new one.
 */
#include "c.h"

#include "rdma/setup.h"

/* How long one connection may take before the next request gets its turn */
#define CANDIDATE_TIMEOUT_MS 3000

#define MAX_ATTEMPTS 3

/* What PostgreSQL without nvwal says, on a physical and a database connection */
#define SQLSTATE_FEATURE_NOT_SUPPORTED "0A000"
#define SQLSTATE_SYNTAX_ERROR "42601"

#define UNREACHABLE_HINT "Check that the two servers reach each other over RDMA, with \"rping\"."

typedef struct SeenNonces
{
	int count;
	uint8 nonces[MAX_ATTEMPTS][NVWAL_NONCE_SIZE];
} SeenNonces;

/* Wait for "fd" once.  Fails if the deadline has passed. */
static bool
wait_until(NvwalWait wait, int fd, int64 deadline, NvwalError *err)
{
	int64 left = deadline - NvwalDeadline(0);

	if (left > 0)
	{
		wait(fd, left);
		return true;
	}
	NvwalFail(err, NVWAL_ERROR_CONNECTION, "timed out while setting up RDMA");
	return NvwalHint(err, UNREACHABLE_HINT);
}

static bool
is_fresh(SeenNonces *seen, const uint8 *nonce, NvwalError *err)
{
	for (int i = 0; i < seen->count; i++)
	{
		if (memcmp(seen->nonces[i], nonce, NVWAL_NONCE_SIZE) == 0)
			return NvwalFail(err, NVWAL_ERROR_CONNECTION, "RDMA peer replayed a request");
	}
	if (seen->count == MAX_ATTEMPTS)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION, "RDMA peer made too many requests");
	memcpy(seen->nonces[seen->count++], nonce, NVWAL_NONCE_SIZE);
	return true;
}

static bool
await_key(NvwalLink *link, NvwalWait wait, NvwalMessage *message, NvwalError *err)
{
	int64 deadline = NvwalDeadline(CANDIDATE_TIMEOUT_MS);
	NvwalPoll result;

	while ((result = NvwalLinkPollOrArm(link, NVWAL_MESSAGE_KEY, message, err)) ==
		   NVWAL_POLL_NOTHING)
	{
		if (!wait_until(wait, NvwalLinkFd(link), deadline, err))
			return false;
	}
	return result == NVWAL_POLL_GOT;
}

/* Find out whether a connection request comes from our standby. */
static bool
try_request(NvwalLink *link, NvwalHandshake *handshake, const NvwalGreeting *request,
			SeenNonces *seen, NvwalWait wait, NvwalError *err)
{
	NvwalGreeting answer;
	NvwalMessage message;

	memcpy(handshake->receiver_nonce, request->nonce, NVWAL_NONCE_SIZE);
	if (!NvwalVerify(handshake, NVWAL_PROOF_REQUEST, request->proof, err) ||
		!is_fresh(seen, request->nonce, err) || !NvwalRandom(answer.nonce, NVWAL_NONCE_SIZE, err))
		return false;

	memcpy(handshake->sender_nonce, answer.nonce, NVWAL_NONCE_SIZE);
	if (!NvwalProve(handshake, NVWAL_PROOF_ACCEPT, answer.proof, err) ||
		!NvwalLinkConnect(link, &answer, err) || !await_key(link, wait, &message, err))
		return false;

	handshake->memory = message.key.memory;
	return NvwalVerify(handshake, NVWAL_PROOF_KEY, message.key.proof, err);
}

/*
 * Wait on a listening link for the standby, and get its memory key.  *dropped
 * counts the other connections.
 */
bool
NvwalHandshakeAccept(NvwalLink *link, const uint8 *secret, NvwalWait wait, NvwalMemoryKey *key,
					 int *dropped, NvwalError *err)
{
	int64 deadline = NvwalDeadline(NVWAL_SETUP_TIMEOUT_MS);
	SeenNonces seen = {0};
	NvwalError reason;

	*dropped = 0;
	while (wait_until(wait, NvwalLinkFd(link), deadline, err))
	{
		NvwalHandshake handshake = {0};
		NvwalGreeting request;
		NvwalPoll result = NvwalLinkNextRequest(link, &request, &reason);
		bool ours;

		if (result == NVWAL_POLL_NOTHING)
			continue;
		memcpy(handshake.secret, secret, sizeof(handshake.secret));
		ours = result == NVWAL_POLL_GOT &&
			try_request(link, &handshake, &request, &seen, wait, &reason);
		*key = handshake.memory;
		explicit_bzero(&handshake, sizeof(handshake));
		if (ours)
			return true;
		NvwalLinkDisconnect(link);
		(*dropped)++;
	}
	if (*dropped == 0)
		return false;
	NvwalDetail(err, "The last connection was dropped: %s.", reason.message);
	return reason.hint[0] != '\0' && NvwalHint(err, "%s", reason.hint);
}

static bool
await_answer(NvwalLink *link, NvwalWait wait, int64 deadline, NvwalGreeting *answer,
			 NvwalError *err)
{
	NvwalMessage early;

	for (;;)
	{
		NvwalPoll result = NvwalLinkPollOrArm(link, NVWAL_MESSAGE_BATCH, &early, err);

		if (result == NVWAL_POLL_GOT)
			NvwalFail(err, NVWAL_ERROR_CONNECTION, "received WAL over RDMA before granting space");
		if (result != NVWAL_POLL_NOTHING)
			return false;
		if (NvwalLinkEstablished(link, answer))
			return true;
		if (!wait_until(wait, NvwalLinkFd(link), deadline, err))
			return NvwalHint(err, "%s", ""); /* get_answer() adds it to every failure */
	}
}

/* Make one request, with a new nonce, and get the sender's answer. */
static bool
make_request(NvwalLink *link, const char *address, int port, NvwalHandshake *handshake,
			 NvwalWait wait, int64 deadline, NvwalGreeting *answer, NvwalError *err)
{
	NvwalGreeting greeting;

	if (!NvwalRandom(greeting.nonce, NVWAL_NONCE_SIZE, err))
		return false;
	memcpy(handshake->receiver_nonce, greeting.nonce, NVWAL_NONCE_SIZE);
	return NvwalProve(handshake, NVWAL_PROOF_REQUEST, greeting.proof, err) &&
		NvwalLinkRequest(link, address, port, err) && NvwalLinkConnect(link, &greeting, err) &&
		await_answer(link, wait, deadline, answer, err);
}

static bool
get_answer(NvwalLink *link, const char *address, int port, NvwalHandshake *handshake,
		   NvwalWait wait, NvwalGreeting *answer, NvwalError *err)
{
	int64 deadline = NvwalDeadline(NVWAL_SETUP_TIMEOUT_MS);

	for (int i = 0; i < MAX_ATTEMPTS && NvwalDeadline(0) < deadline; i++)
	{
		if (make_request(link, address, port, handshake, wait, deadline, answer, err))
			return true;
		NvwalLinkDisconnect(link);
	}

	/* Any other remedy is a guess: nothing says whether the network is at fault. */
	strlcat(err->hint, err->hint[0] != '\0' ? "  " UNREACHABLE_HINT : UNREACHABLE_HINT,
			sizeof(err->hint));
	return false;
}

/* The key goes only to a sender that has proved the secret. */
static bool
send_key(NvwalLink *link, NvwalHandshake *handshake, const NvwalGreeting *answer, NvwalError *err)
{
	NvwalMessage message = {.type = NVWAL_MESSAGE_KEY};

	memcpy(handshake->sender_nonce, answer->nonce, NVWAL_NONCE_SIZE);
	if (!NvwalVerify(handshake, NVWAL_PROOF_ACCEPT, answer->proof, err) ||
		!NvwalLinkLocalKey(link, &handshake->memory, err))
		return false;

	message.key.memory = handshake->memory;
	return NvwalProve(handshake, NVWAL_PROOF_KEY, message.key.proof, err) &&
		NvwalLinkSend(link, &message, err);
}

/* Connect to the sender that made "offer", and give it the key to the link's region. */
bool
NvwalHandshakeConnect(NvwalLink *link, const char *address, const NvwalRdmaOffer *offer,
					  NvwalWait wait, NvwalError *err)
{
	NvwalHandshake handshake = {0};
	NvwalGreeting answer;
	bool connected;

	memcpy(handshake.secret, offer->secret, sizeof(handshake.secret));
	connected = get_answer(link, address, offer->port, &handshake, wait, &answer, err) &&
		send_key(link, &handshake, &answer, err);
	explicit_bzero(&handshake, sizeof(handshake));
	if (!connected)
		NvwalLinkDisconnect(link);
	return connected;
}

static bool
connection_failed(PGconn *conn, NvwalError *err)
{
	const char *message = PQerrorMessage(conn);

	return NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not ask for RDMA: %.*s",
					 (int) strcspn(message, "\n"), message);
}

static bool
refused(const NvwalReceiverHost *host, const PGresult *result, NvwalError *err)
{
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);

	if (state == NULL)
		return connection_failed(host->conn, err);
	if (strcmp(state, SQLSTATE_FEATURE_NOT_SUPPORTED) == 0 ||
		strcmp(state, SQLSTATE_SYNTAX_ERROR) == 0)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION,
				  "sending server cannot use RDMA: it is PostgreSQL without nvwal");
		return NvwalHint(err, "Run nvwal there, or %s.", host->tcp_remedy);
	}
	NvwalFail(err, NVWAL_ERROR_CONNECTION, "sending server cannot use RDMA: %s",
			  PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
	NvwalDetail(err, "%s", detail != NULL ? detail : "");
	return NvwalHint(err, "%s", hint != NULL ? hint : "");
}

static bool
await_input(PGconn *conn, NvwalWait wait, int64 deadline, NvwalError *err)
{
	while (PQisBusy(conn))
	{
		if (!wait_until(wait, PQsocket(conn), deadline, err))
			return false;
		if (!PQconsumeInput(conn))
			return connection_failed(conn, err);
	}
	return true;
}

/* Finish the command that was sent.  Returns its result, or NULL. */
static PGresult *
await_result(const NvwalReceiverHost *host, ExecStatusType expected, NvwalError *err)
{
	/* The sender's own time limit comes first, and leaves the connection usable. */
	int64 deadline = NvwalDeadline(2L * NVWAL_SETUP_TIMEOUT_MS);
	PGresult *first = NULL;

	while (await_input(host->conn, host->wait, deadline, err))
	{
		PGresult *next = PQgetResult(host->conn);

		if (next == NULL)
		{
			if (PQresultStatus(first) == expected)
				return first;
			refused(host, first, err);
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
NvwalRequestOffer(const NvwalReceiverHost *host, char *address, NvwalRdmaOffer *offer,
				  NvwalError *err)
{
	PGresult *result;
	bool valid;

	if (!PQsendQuery(host->conn, NVWAL_RDMA_OFFER_COMMAND " " CppAsString2(NVWAL_RDMA_VERSION)))
		return connection_failed(host->conn, err);
	result = await_result(host, PGRES_TUPLES_OK, err);
	if (result == NULL)
		return false;
	valid = parse_offer(result, address, offer);
	PQclear(result);
	return valid || NvwalFail(err, NVWAL_ERROR_CONNECTION, "received an invalid RDMA offer");
}

/* Tell the sender to wait for our connection; NvwalAwaitAccept() must follow. */
bool
NvwalRequestAccept(PGconn *conn, NvwalRdmaMethod method, NvwalError *err)
{
	char command[64];

	snprintf(command, sizeof(command), NVWAL_RDMA_ACCEPT_COMMAND "%s",
			 NvwalRdmaMethods[method].options);
	return PQsendQuery(conn, command) || connection_failed(conn, err);
}

bool
NvwalAwaitAccept(const NvwalReceiverHost *host, NvwalError *err)
{
	PGresult *result = await_result(host, PGRES_COMMAND_OK, err);
	bool accepted = result != NULL;

	PQclear(result);
	return accepted;
}
