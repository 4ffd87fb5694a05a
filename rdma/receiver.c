/*
 * receiver.c
 *	  The end whose ring is written: the "standby persists" method.
 *
 * A remote write is visible, but may sit in a cache.  So the WAL counts for
 * nothing until the batch's message has arrived and this process has flushed
 * the bytes and then the durable position.
 *
 * Only the ring's data area is registered.  A sender that ignored its grant
 * could spoil WAL, as it could over TCP, but never the ring's identity or state.
 */
#include "c.h"

#include "rdma/deadline.h"
#include "rdma/link.h"
#include "rdma/request.h"

struct NvwalRdmaReceiver
{
	NvwalLink *link;
	const NvwalRing *ring;
	XLogRecPtr grant; /* the highest that has been sent */
	uint64 batches;
	bool reply_pending; /* for lack of a free slot */
	NvwalRdmaReply reply;
};

/* Cut the sender off.  When this returns, no byte of the ring can change. */
static void
receiver_close(NvwalRdmaReceiver *receiver)
{
	if (receiver->link != NULL)
		NvwalLinkClose(receiver->link);
	free(receiver);
}

static bool
register_ring(NvwalRdmaReceiver *receiver, NvwalError *err)
{
	const NvwalRing *ring = receiver->ring;
	const char *remedy = "Put the ring on a DAX device, or set nvwal_transport to \"tcp\".";

	/* The kernel does not notice a remote write, so msync would skip the page. */
	if (ring->medium.kind == NVWAL_MEDIUM_FILE)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION,
				  "ring \"%s\" cannot be written over RDMA: it is an ordinary file",
				  ring->medium.path);
		return NvwalHint(err, "%s", remedy);
	}
	if (ring->medium.kind == NVWAL_MEDIUM_FSDAX && NvwalLinkPinsMemory(receiver->link))
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION,
				  "ring \"%s\" cannot be written over RDMA: it is on file-system DAX, and the RDMA "
				  "device has no on-demand paging",
				  ring->medium.path);
		return NvwalHint(err, "%s", remedy);
	}
	return NvwalLinkRegister(receiver->link, NvwalRingData(ring), ring->capacity, err);
}

static bool
await_answer(NvwalLink *link, NvwalRdmaWait wait, NvwalGreeting *answer, NvwalError *err)
{
	int64 deadline = NvwalDeadline(NVWAL_SETUP_TIMEOUT_MS);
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

/* Connect, and hand over the memory key once both ends have proved the secret. */
static bool
authenticate(NvwalLink *link, NvwalHandshake *handshake, NvwalRdmaWait wait, NvwalError *err)
{
	NvwalGreeting greeting;
	NvwalMessage message = {.type = NVWAL_MESSAGE_KEY};

	if (!NvwalRandom(greeting.nonce, NVWAL_NONCE_SIZE, err))
		return false;
	memcpy(handshake->receiver_nonce, greeting.nonce, NVWAL_NONCE_SIZE);
	if (!NvwalProve(handshake, NVWAL_PROOF_REQUEST, greeting.proof, err) ||
		!NvwalLinkConnect(link, &greeting, err) || !await_answer(link, wait, &greeting, err))
		return false;

	memcpy(handshake->sender_nonce, greeting.nonce, NVWAL_NONCE_SIZE);
	if (!NvwalVerify(handshake, NVWAL_PROOF_ACCEPT, greeting.proof, err) ||
		!NvwalLinkLocalKey(link, &handshake->memory, err))
		return false;

	message.key.memory = handshake->memory;
	return NvwalProve(handshake, NVWAL_PROOF_KEY, message.key.proof, err) &&
		NvwalLinkSend(link, &message, err);
}

static bool
set_up(NvwalRdmaReceiver *receiver, PGconn *conn, NvwalRdmaOffer *offer, NvwalRdmaWait wait,
	   NvwalError *err)
{
	NvwalHandshake handshake = {0};
	char address[NVWAL_MAX_ADDRESS];
	NvwalError ignored;
	bool connected;

	if (!NvwalRequestOffer(conn, wait, address, offer, err))
		return false;
	receiver->link = NvwalLinkOpen(NVWAL_LINK_RECEIVER, address, err);
	if (receiver->link == NULL || !register_ring(receiver, err) ||
		!NvwalLinkRequest(receiver->link, address, offer->port, err) ||
		!NvwalRequestAccept(conn, err))
		return false;

	memcpy(handshake.secret, offer->secret, sizeof(handshake.secret));
	connected = authenticate(receiver->link, &handshake, wait, err);
	explicit_bzero(&handshake, sizeof(handshake));

	/* Finish the command even after a failure, so that TCP can take over. */
	return NvwalAwaitAccept(conn, wait, connected ? err : &ignored) && connected &&
		NvwalLinkWatch(receiver->link, PQsocket(conn), err);
}

/*
 * Set up RDMA for the next START_REPLICATION on "conn".  The sender writes
 * nothing until the first reply, by when the ring must be at the start point.
 */
static NvwalRdmaReceiver *
receiver_connect(PGconn *conn, const NvwalRing *ring, NvwalRdmaWait wait, NvwalError *err)
{
	NvwalRdmaReceiver *receiver = calloc(1, sizeof(NvwalRdmaReceiver));
	NvwalRdmaOffer offer;

	if (receiver == NULL)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "out of memory");
		return NULL;
	}
	receiver->ring = ring;
	if (!set_up(receiver, conn, &offer, wait, err))
	{
		receiver_close(receiver);
		receiver = NULL;
	}
	explicit_bzero(&offer, sizeof(offer));
	return receiver;
}

/* Readable when there is news over RDMA, or on the libpq connection. */
static int
receiver_fd(const NvwalRdmaReceiver *receiver)
{
	return NvwalLinkFd(receiver->link);
}

static bool
send_pending_reply(NvwalRdmaReceiver *receiver, NvwalError *err)
{
	NvwalMessage message = {.type = NVWAL_MESSAGE_STATUS};

	if (!receiver->reply_pending || NvwalLinkFreeSlot(receiver->link) < 0)
		return true;
	receiver->reply_pending = false;
	message.status.grant = receiver->grant = NvwalRingLimit(receiver->ring);
	message.status.batches = receiver->batches;
	message.status.reply = receiver->reply;
	return NvwalLinkSend(receiver->link, &message, err);
}

/*
 * Send a status update, and with it a grant of all the room there is.  The
 * sender stalls unless batches are followed by one.
 */
static bool
receiver_reply(NvwalRdmaReceiver *receiver, const NvwalRdmaReply *reply, NvwalError *err)
{
	bool still_requested = receiver->reply_pending && receiver->reply.reply_requested;

	receiver->reply = *reply;
	receiver->reply.reply_requested |= still_requested;
	receiver->reply_pending = true;
	return send_pending_reply(receiver, err);
}

static bool
persist_batch(NvwalRdmaReceiver *receiver, const NvwalRdmaBatch *batch, NvwalError *err)
{
	const NvwalRing *ring = receiver->ring;
	XLogRecPtr durable = NvwalRingDurable(ring);

	if (batch->start != durable || batch->end <= batch->start || batch->end > receiver->grant)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "received WAL from %X/%X to %X/%X over RDMA",
				  LSN_FORMAT_ARGS(batch->start), LSN_FORMAT_ARGS(batch->end));
		return NvwalDetail(err, "It should start at %X/%X and end by %X/%X.",
						   LSN_FORMAT_ARGS(durable), LSN_FORMAT_ARGS(receiver->grant));
	}
	receiver->batches++;
	return NvwalRingFlushRange(ring, batch->start, batch->end, err) &&
		NvwalRingAdvance(ring, batch->end, err);
}

/* Make the next batch durable, if one has arrived. */
static NvwalRdmaResult
receiver_poll(NvwalRdmaReceiver *receiver, NvwalRdmaBatch *batch, NvwalError *err)
{
	NvwalMessage message;
	NvwalRdmaResult result = NvwalLinkPoll(receiver->link, NVWAL_MESSAGE_BATCH, &message, err);

	if (result == NVWAL_RDMA_NOTHING)
		return send_pending_reply(receiver, err) ? result : NVWAL_RDMA_FAILED;
	if (result == NVWAL_RDMA_FAILED || !persist_batch(receiver, &message.batch, err))
		return NVWAL_RDMA_FAILED;
	*batch = message.batch;
	return NVWAL_RDMA_GOT;
}

const NvwalRdmaReceiverOps NvwalRdmaReceiverTable = {
	.connect = receiver_connect,
	.fd = receiver_fd,
	.poll = receiver_poll,
	.reply = receiver_reply,
	.close = receiver_close,
};
