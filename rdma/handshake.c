/*
 * handshake.c
 *	  Making an RDMA connection between two ends that share a secret.
 *
 * Anyone on the network can send a connection request, or copy a real one.  A
 * request without proof of the secret is rejected at once.  A copy has that
 * proof, and is found out only when it cannot answer the sender's nonce.  Lest
 * copies use up the standby's time, each of its nonces gets one turn; and lest a
 * copy take that turn, the standby tries again with a new one.
 */
#include "c.h"

#include "rdma/deadline.h"
#include "rdma/handshake.h"

/* How long one connection may take before the next request gets its turn */
#define CANDIDATE_TIMEOUT_MS 3000

#define MAX_ATTEMPTS 3

typedef struct SeenNonces
{
	int count;
	uint8 nonces[MAX_ATTEMPTS][NVWAL_NONCE_SIZE];
} SeenNonces;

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
await_key(NvwalLink *link, NvwalRdmaWait wait, NvwalMessage *message, NvwalError *err)
{
	int64 deadline = NvwalDeadline(CANDIDATE_TIMEOUT_MS);
	NvwalRdmaResult result;

	while ((result = NvwalLinkPoll(link, NVWAL_MESSAGE_KEY, message, err)) == NVWAL_RDMA_NOTHING)
	{
		if (!NvwalWaitUntil(wait, NvwalLinkFd(link), deadline, err))
			return false;
	}
	return result == NVWAL_RDMA_GOT;
}

/* Find out whether a connection request comes from our standby. */
static bool
try_request(NvwalLink *link, NvwalHandshake *handshake, const NvwalGreeting *request,
			SeenNonces *seen, NvwalRdmaWait wait, NvwalError *err)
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
NvwalHandshakeAccept(NvwalLink *link, const uint8 *secret, NvwalRdmaWait wait, NvwalMemoryKey *key,
					 int *dropped, NvwalError *err)
{
	int64 deadline = NvwalDeadline(NVWAL_SETUP_TIMEOUT_MS);
	SeenNonces seen = {0};
	NvwalError reason;

	*dropped = 0;
	while (NvwalWaitUntil(wait, NvwalLinkFd(link), deadline, err))
	{
		NvwalHandshake handshake = {0};
		NvwalGreeting request;
		NvwalRdmaResult result = NvwalLinkNextRequest(link, &request, &reason);
		bool ours;

		if (result == NVWAL_RDMA_NOTHING)
			continue;
		memcpy(handshake.secret, secret, sizeof(handshake.secret));
		ours = result == NVWAL_RDMA_GOT &&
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
await_answer(NvwalLink *link, NvwalRdmaWait wait, int64 deadline, NvwalGreeting *answer,
			 NvwalError *err)
{
	NvwalMessage early;

	for (;;)
	{
		NvwalRdmaResult result = NvwalLinkPoll(link, NVWAL_MESSAGE_BATCH, &early, err);

		if (result == NVWAL_RDMA_GOT)
			NvwalFail(err, NVWAL_ERROR_CONNECTION, "received WAL over RDMA before granting space");
		if (result != NVWAL_RDMA_NOTHING)
			return false;
		if (NvwalLinkEstablished(link, answer))
			return true;
		if (!NvwalWaitUntil(wait, NvwalLinkFd(link), deadline, err))
			return false;
	}
}

/* Make one request, with a new nonce, and get the sender's answer. */
static bool
make_request(NvwalLink *link, const char *address, int port, NvwalHandshake *handshake,
			 NvwalRdmaWait wait, int64 deadline, NvwalGreeting *answer, NvwalError *err)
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
		   NvwalRdmaWait wait, NvwalGreeting *answer, NvwalError *err)
{
	int64 deadline = NvwalDeadline(NVWAL_SETUP_TIMEOUT_MS);

	for (int i = 0; i < MAX_ATTEMPTS && NvwalDeadline(0) < deadline; i++)
	{
		if (make_request(link, address, port, handshake, wait, deadline, answer, err))
			return true;
		NvwalLinkDisconnect(link);
	}

	/* Any other remedy is a guess: librpma does not say whether the network is at fault. */
	if (strstr(err->hint, NVWAL_UNREACHABLE_HINT) == NULL)
		strlcat(err->hint,
				err->hint[0] != '\0' ? "  " NVWAL_UNREACHABLE_HINT : NVWAL_UNREACHABLE_HINT,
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
					  NvwalRdmaWait wait, NvwalError *err)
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
