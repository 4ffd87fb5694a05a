/*
 * receiver.c
 *	  The end whose ring is written.
 *
 * A remote write is visible, but may sit in a cache.  So this process counts WAL
 * only after a message has told of it, and it has flushed the bytes and then the
 * durable position.  With direct write the sender does not wait for that, and the
 * ring's records cover the difference.
 *
 * Only the ring's data area and records are registered.  A sender that ignored
 * its grant could spoil WAL, as it could over TCP, but never the ring's identity
 * or state.
 */
#include "c.h"

#include "core/ring/records.h"
#include "rdma/setup.h"

#define MEDIUM_HINT "Put the ring on a DAX device, or %s."

struct NvwalReceiver
{
	NvwalLink *link;
	const NvwalRing *ring;
	NvwalStreamStats stats;
	XLogRecPtr grant;	/* the highest that has been sent */
	bool reply_pending; /* for lack of a free slot */
	NvwalReply reply;
	uint64 answered; /* the notices that the host had seen when it made that reply */
};

/*
 * Cut the sender off.  When this returns, no byte of the ring can change, and
 * the durable position covers all that the sender may have acknowledged.
 */
static void
receiver_close(NvwalReceiver *receiver)
{
	NvwalError impossible; /* only an ordinary file can fail to flush */

	if (receiver->link != NULL)
		NvwalLinkClose(receiver->link);
	if (receiver->stats.direct_write && receiver->grant != InvalidXLogRecPtr)
		NvwalRingCollect(receiver->ring, &impossible);
	free(receiver);
}

static bool
register_ring(NvwalReceiver *receiver, NvwalFlushType flush, const char *tcp_remedy,
			  NvwalError *err)
{
	const NvwalRing *ring = receiver->ring;
	size_t records = receiver->stats.direct_write ? NVWAL_RECORD_PAGE : 0;

	/* The kernel does not notice a remote write, so msync would skip the page. */
	if (ring->medium.kind == NVWAL_MEDIUM_FILE)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION,
				  "ring \"%s\" cannot be written over RDMA: it is an ordinary file",
				  ring->medium.path);
		return NvwalHint(err, MEDIUM_HINT, tcp_remedy);
	}
	if (ring->medium.kind == NVWAL_MEDIUM_FSDAX && NvwalLinkPinsMemory(receiver->link))
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION,
				  "ring \"%s\" cannot be written over RDMA: it is on file-system DAX, and the RDMA "
				  "device has no on-demand paging",
				  ring->medium.path);
		return NvwalHint(err, MEDIUM_HINT, tcp_remedy);
	}
	if (!NvwalLinkRegister(receiver->link, NvwalRingData(ring) - records, records + ring->capacity,
						   flush, err))
		return false;
	if (ring->medium.kind == NVWAL_MEDIUM_FSDAX)
		NvwalLinkPrefetch(receiver->link, records + ring->capacity);
	return true;
}

/* A sender of version 2 would take WAL in a memory ring for flushed. */
static NvwalRdmaMethod
choose_method(const NvwalReceiverHost *host, int version)
{
	NvwalRdmaMethod direct =
		NvwalRingIsMemory(host->ring) ? NVWAL_RDMA_DIRECT_WRITE_TO_MEMORY : NVWAL_RDMA_DIRECT_WRITE;

	return host->direct_write && version >= NvwalRdmaMethods[direct].since_version
		? direct
		: NVWAL_RDMA_STANDBY_PERSISTS;
}

/* Find the device that reaches the sender, and register the ring with it. */
NvwalReceiver *
NvwalRdmaPrepare(const NvwalReceiverHost *host, const char *address, NvwalRdmaMethod method,
				 NvwalError *err)
{
	NvwalReceiver *receiver = calloc(1, sizeof(NvwalReceiver));

	if (receiver == NULL)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "out of memory");
		return NULL;
	}
	receiver->ring = host->ring;
	receiver->stats.direct_write = method != NVWAL_RDMA_STANDBY_PERSISTS;
	receiver->link = NvwalLinkOpen(NVWAL_LINK_RECEIVER, address, host->rdma, err);
	if (receiver->link != NULL &&
		register_ring(receiver, NvwalFlushOf(method), host->tcp_remedy, err))
		return receiver;
	receiver_close(receiver);
	return NULL;
}

bool
NvwalRdmaJoin(NvwalReceiver *receiver, const char *address, const NvwalRdmaOffer *offer,
			  NvwalWait wait, NvwalError *err)
{
	return NvwalHandshakeConnect(receiver->link, address, offer, wait, err);
}

static bool
take_up_offer(NvwalReceiver *receiver, const NvwalReceiverHost *host, const char *address,
			  const NvwalRdmaOffer *offer, NvwalError *err)
{
	NvwalError refusal;
	bool connected;

	if (!NvwalRequestAccept(host->conn, choose_method(host, offer->version), err))
		return false;
	connected = NvwalRdmaJoin(receiver, address, offer, host->wait, err);

	/* Finish the command even after a failure, so that TCP can take over. */
	if (NvwalAwaitAccept(host, connected ? err : &refusal))
		return connected && NvwalLinkWatch(receiver->link, PQsocket(host->conn), err);

	/* Either end may be the one that knows why. */
	return !connected && err->detail[0] == '\0' &&
		NvwalDetail(err, "Also, %s.  %s%s%s", refusal.message, refusal.detail,
					refusal.detail[0] != '\0' ? "  " : "", refusal.hint);
}

/*
 * Set up RDMA for the next START_REPLICATION, with direct write only if the
 * sender has it.  The sender writes nothing until the first reply.  By then the
 * ring must be at the start point, and with direct write must accept records.
 */
static NvwalReceiver *
receiver_connect(const NvwalReceiverHost *host, NvwalError *err)
{
	NvwalReceiver *receiver = NULL;
	char address[NVWAL_MAX_ADDRESS];
	NvwalRdmaOffer offer;

	if (NvwalRequestOffer(host, address, &offer, err))
		receiver = NvwalRdmaPrepare(host, address, choose_method(host, offer.version), err);
	if (receiver != NULL && !take_up_offer(receiver, host, address, &offer, err))
	{
		receiver_close(receiver);
		receiver = NULL;
	}
	explicit_bzero(&offer, sizeof(offer));
	return receiver;
}

static int
receiver_fd(const NvwalReceiver *receiver)
{
	return NvwalLinkFd(receiver->link);
}

static bool
receiver_has_news(NvwalReceiver *receiver)
{
	return NvwalLinkHasNews(receiver->link);
}

static bool
receiver_arm(NvwalReceiver *receiver)
{
	return NvwalLinkArm(receiver->link);
}

static bool
send_pending_reply(NvwalReceiver *receiver, NvwalError *err)
{
	NvwalMessage message = {.type = NVWAL_MESSAGE_STATUS};

	if (!receiver->reply_pending || !NvwalLinkCanSend(receiver->link))
		return true;
	receiver->reply_pending = false;
	receiver->stats.acks++;
	message.status.grant = receiver->grant = NvwalRingLimit(receiver->ring);
	message.status.notices = receiver->answered;
	message.status.reply = receiver->reply;
	return NvwalLinkSend(receiver->link, &message, err);
}

/*
 * Send a status update, and with it a grant of all the room there is.  The
 * sender stalls unless batches are followed by one, which is how the owner of a
 * memory ring holds back direct write while it waits for its disk.
 */
static bool
receiver_reply(NvwalReceiver *receiver, const NvwalReply *reply, NvwalError *err)
{
	bool still_requested = receiver->reply_pending && receiver->reply.reply_requested;

	receiver->reply = *reply;
	receiver->reply.reply_requested |= still_requested;
	receiver->answered = receiver->stats.batches;
	receiver->reply_pending = true;
	return send_pending_reply(receiver, err);
}

static bool
persist_batch(NvwalReceiver *receiver, const NvwalBatch *batch, NvwalError *err)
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
	receiver->stats.batches++;
	receiver->stats.wal_bytes += batch->end - batch->start;

	/* The adapter's writes may sit in a cache, and must be durable before we report them. */
	return NvwalRingFlushRange(ring, batch->start, batch->end, err) &&
		NvwalRingAdvance(ring, batch->end, err);
}

/* Make the next batch durable, if one has arrived. */
static NvwalPoll
receiver_poll(NvwalReceiver *receiver, NvwalBatch *batch, NvwalError *err)
{
	NvwalMessage message;
	NvwalPoll result = NvwalLinkPoll(receiver->link, NVWAL_MESSAGE_BATCH, &message, err);

	if (result == NVWAL_POLL_NOTHING)
		return send_pending_reply(receiver, err) ? result : NVWAL_POLL_FAILED;
	if (result == NVWAL_POLL_FAILED || !persist_batch(receiver, &message.batch, err))
		return NVWAL_POLL_FAILED;
	*batch = message.batch;
	return NVWAL_POLL_GOT;
}

static NvwalStreamStats
receiver_stats(const NvwalReceiver *receiver)
{
	NvwalStreamStats stats = receiver->stats;

	stats.library = NvwalLinkLibrary(receiver->link);
	stats.requests = NvwalLinkRequests(receiver->link);
	return stats;
}

const NvwalReceiverOps NvwalRdmaReceiverTable = {
	.transport = NVWAL_TRANSPORT_RDMA,
	.own_channel = true,
	.connect = receiver_connect,
	.reply = receiver_reply,
	.fd = receiver_fd,
	.has_news = receiver_has_news,
	.arm = receiver_arm,
	.poll = receiver_poll,
	.stats = receiver_stats,
	.close = receiver_close,
};
