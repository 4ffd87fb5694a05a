/*
 * sender.c
 *	  The end that writes WAL into a standby's ring.
 *
 * A remote write cannot be checked afterwards, so its source must not change
 * while it is in flight.  Each batch is therefore written from a registered
 * buffer of its own.  That works whatever medium the WAL was read from, and a
 * slow standby never holds on to any of this server's ring.
 */
#include "c.h"

#include "rdma/deadline.h"
#include "rdma/link.h"

/* How long one connection may take before the next request gets its turn */
#define CANDIDATE_TIMEOUT_MS 3000

struct NvwalRdmaSender
{
	NvwalLink *link;
	uint8 secret[NVWAL_RDMA_SECRET_SIZE];
	size_t capacity; /* of the standby's ring */
	XLogRecPtr grant;
	uint64 batches_sent;
	uint64 batches_received;
	char buffers[NVWAL_LINK_SEND_SLOTS][NVWAL_RDMA_MAX_BATCH];
};

static void
sender_close(NvwalRdmaSender *sender)
{
	if (sender->link != NULL)
		NvwalLinkClose(sender->link);
	explicit_bzero(sender->secret, sizeof(sender->secret));
	free(sender);
}

static bool
listen_on_free_port(NvwalLink *link, const char *address, int first, int last, int *port,
					NvwalError *err)
{
	for (*port = first; *port <= last; (*port)++)
	{
		if (NvwalLinkListen(link, address, *port, err))
			return true;
		NvwalLinkStopListening(link);
	}
	NvwalDetail(err, "No port from %d to %d is free.", first, last);
	return NvwalHint(err, "Widen nvwal_rdma_ports; each standby needs a port.");
}

/* Start listening for the one standby that will be told "offer". */
static NvwalRdmaSender *
sender_listen(const char *address, int first_port, int last_port, NvwalRdmaOffer *offer,
			  NvwalError *err)
{
	NvwalRdmaSender *sender = calloc(1, sizeof(NvwalRdmaSender));

	if (sender == NULL)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "out of memory");
		return NULL;
	}
	sender->link = NvwalLinkOpen(NVWAL_LINK_SENDER, address, err);
	if (sender->link == NULL ||
		!NvwalLinkRegister(sender->link, sender->buffers, sizeof(sender->buffers), err) ||
		!listen_on_free_port(sender->link, address, first_port, last_port, &offer->port, err) ||
		!NvwalRandom(sender->secret, sizeof(sender->secret), err))
	{
		sender_close(sender);
		return NULL;
	}
	memcpy(offer->secret, sender->secret, sizeof(offer->secret));
	return sender;
}

static bool
await_key(NvwalRdmaSender *sender, NvwalRdmaWait wait, NvwalMessage *message, NvwalError *err)
{
	int64 deadline = NvwalDeadline(CANDIDATE_TIMEOUT_MS);
	NvwalRdmaResult result;

	while ((result = NvwalLinkPoll(sender->link, NVWAL_MESSAGE_KEY, message, err)) ==
		   NVWAL_RDMA_NOTHING)
	{
		if (!NvwalWaitUntil(wait, NvwalLinkFd(sender->link), deadline, err))
			return false;
	}
	return result == NVWAL_RDMA_GOT;
}

/*
 * Find out whether a connection request comes from our standby.  Its first
 * proof could be a replay, so it must also answer a nonce of ours.
 */
static bool
authenticate(NvwalRdmaSender *sender, NvwalHandshake *handshake, const NvwalGreeting *request,
			 NvwalRdmaWait wait, NvwalError *err)
{
	NvwalGreeting answer;
	NvwalMessage message;

	memcpy(handshake->secret, sender->secret, sizeof(handshake->secret));
	memcpy(handshake->receiver_nonce, request->nonce, NVWAL_NONCE_SIZE);
	if (!NvwalVerify(handshake, NVWAL_PROOF_REQUEST, request->proof, err) ||
		!NvwalRandom(answer.nonce, NVWAL_NONCE_SIZE, err))
		return false;

	memcpy(handshake->sender_nonce, answer.nonce, NVWAL_NONCE_SIZE);
	if (!NvwalProve(handshake, NVWAL_PROOF_ACCEPT, answer.proof, err) ||
		!NvwalLinkConnect(sender->link, &answer, err) || !await_key(sender, wait, &message, err))
		return false;

	handshake->memory = message.key.memory;
	if (!NvwalVerify(handshake, NVWAL_PROOF_KEY, message.key.proof, err) ||
		!NvwalLinkUseKey(sender->link, &handshake->memory, &sender->capacity, err))
		return false;

	/* A batch must fit, so that it wraps at most once. */
	return sender->capacity >= NVWAL_RDMA_MAX_BATCH ||
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "standby's ring has only %zu bytes",
				  sender->capacity);
}

/* Wait for the standby to connect.  Anyone else is dropped. */
static bool
sender_accept(NvwalRdmaSender *sender, NvwalRdmaWait wait, NvwalError *err)
{
	int64 deadline = NvwalDeadline(NVWAL_SETUP_TIMEOUT_MS);
	NvwalError dropped = {0};

	while (NvwalWaitUntil(wait, NvwalLinkFd(sender->link), deadline, err))
	{
		NvwalHandshake handshake = {0};
		NvwalGreeting request;
		bool ours;

		if (!NvwalLinkNextRequest(sender->link, &request))
			continue;
		ours = authenticate(sender, &handshake, &request, wait, &dropped);
		explicit_bzero(&handshake, sizeof(handshake));
		if (ours)
		{
			NvwalLinkStopListening(sender->link);
			explicit_bzero(sender->secret, sizeof(sender->secret));
			return true;
		}
		NvwalLinkDisconnect(sender->link);
	}
	if (dropped.message[0] != '\0')
		NvwalDetail(err, "The last connection was dropped: %s.", dropped.message);
	return false;
}

static int
sender_fd(const NvwalRdmaSender *sender)
{
	return NvwalLinkFd(sender->link);
}

/* A batch may be sent now if it ends at or below this page boundary. */
static XLogRecPtr
sender_limit(const NvwalRdmaSender *sender)
{
	if (NvwalLinkFreeSlot(sender->link) < 0 ||
		sender->batches_sent - sender->batches_received == NVWAL_MAX_UNRECEIVED)
		return InvalidXLogRecPtr;
	return sender->grant;
}

/* The writes and their message are posted together, and cost one round trip. */
static bool
sender_send(NvwalRdmaSender *sender, const NvwalRdmaBatch *batch, const char *wal, NvwalError *err)
{
	NvwalMessage message = {.type = NVWAL_MESSAGE_BATCH, .batch = *batch};
	size_t length = batch->end - batch->start;
	size_t first = NvwalSpan(sender->capacity, batch->start, batch->end);
	int slot = NvwalLinkFreeSlot(sender->link);
	size_t source = slot * NVWAL_RDMA_MAX_BATCH;

	if (batch->end > sender_limit(sender) || length > NVWAL_RDMA_MAX_BATCH)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION, "WAL up to %X/%X does not fit in the grant",
						 LSN_FORMAT_ARGS(batch->end));

	memcpy(sender->buffers[slot], wal, length);
	sender->batches_sent++;
	return NvwalLinkWrite(sender->link, batch->start % sender->capacity, source, first, err) &&
		(first == length || NvwalLinkWrite(sender->link, 0, source + first, length - first, err)) &&
		NvwalLinkSend(sender->link, &message, err);
}

/* Get the standby's next reply, if it has sent one. */
static NvwalRdmaResult
sender_poll(NvwalRdmaSender *sender, NvwalRdmaReply *reply, NvwalError *err)
{
	NvwalMessage message;
	NvwalRdmaResult result = NvwalLinkPoll(sender->link, NVWAL_MESSAGE_STATUS, &message, err);

	if (result != NVWAL_RDMA_GOT)
		return result;
	if (message.status.grant < sender->grant || message.status.grant % XLOG_BLCKSZ != 0 ||
		message.status.batches < sender->batches_received ||
		message.status.batches > sender->batches_sent)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "received an impossible RDMA status");
		return NVWAL_RDMA_FAILED;
	}
	sender->grant = message.status.grant;
	sender->batches_received = message.status.batches;
	*reply = message.status.reply;
	return NVWAL_RDMA_GOT;
}

static bool
sender_all_received(const NvwalRdmaSender *sender)
{
	return sender->batches_received == sender->batches_sent;
}

const NvwalRdmaSenderOps NvwalRdmaSenderTable = {
	.listen = sender_listen,
	.accept = sender_accept,
	.fd = sender_fd,
	.limit = sender_limit,
	.send = sender_send,
	.poll = sender_poll,
	.all_received = sender_all_received,
	.close = sender_close,
};
