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
#include "rdma/handshake.h"
#include "rdma/request.h"

struct NvwalRdmaReceiver
{
	NvwalLink *link;
	const NvwalRing *ring;
	NvwalRdmaStats stats;
	XLogRecPtr grant;	/* the highest that has been sent */
	bool reply_pending; /* for lack of a free slot */
	NvwalRdmaReply reply;
};

/*
 * Cut the sender off.  When this returns, no byte of the ring can change, and
 * the durable position covers all that the sender may have acknowledged.
 */
static void
receiver_close(NvwalRdmaReceiver *receiver)
{
	NvwalError impossible; /* only an ordinary file can fail to flush */

	if (receiver->link != NULL)
		NvwalLinkClose(receiver->link);
	if (receiver->stats.direct_write && receiver->grant != InvalidXLogRecPtr)
		NvwalRingCollect(receiver->ring, &impossible);
	free(receiver);
}

static bool
register_ring(NvwalRdmaReceiver *receiver, NvwalError *err)
{
	const NvwalRing *ring = receiver->ring;
	const char *remedy = "Put the ring on a DAX device, or " NVWAL_RDMA_TCP_REMEDY ".";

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
	if (receiver->stats.direct_write)
		return NvwalLinkRegister(receiver->link, NvwalRingRecords(ring),
								 NVWAL_RECORD_PAGE + ring->capacity, true, err);
	return NvwalLinkRegister(receiver->link, NvwalRingData(ring), ring->capacity, false, err);
}

static bool
set_up(NvwalRdmaReceiver *receiver, PGconn *conn, NvwalRdmaOffer *offer, NvwalRdmaWait wait,
	   NvwalError *err)
{
	char address[NVWAL_MAX_ADDRESS];
	NvwalError refusal;
	bool connected;

	if (!NvwalRequestOffer(conn, wait, address, offer, err))
		return false;
	if (offer->version < NVWAL_RDMA_DIRECT_WRITE_VERSION)
		receiver->stats.direct_write = false;

	receiver->link = NvwalLinkOpen(NVWAL_LINK_RECEIVER, address, err);
	if (receiver->link == NULL || !register_ring(receiver, err) ||
		!NvwalRequestAccept(conn, receiver->stats.direct_write, err))
		return false;
	connected = NvwalHandshakeConnect(receiver->link, address, offer, wait, err);

	/* Finish the command even after a failure, so that TCP can take over. */
	if (NvwalAwaitAccept(conn, wait, connected ? err : &refusal))
		return connected && NvwalLinkWatch(receiver->link, PQsocket(conn), err);

	/* Either end may be the one that knows why. */
	return !connected && err->detail[0] == '\0' &&
		NvwalDetail(err, "Also, %s.  %s%s%s", refusal.message, refusal.detail,
					refusal.detail[0] != '\0' ? "  " : "", refusal.hint);
}

/*
 * Set up RDMA for the next START_REPLICATION on "conn", with direct write if the
 * sender has it.  The sender writes nothing until the first reply.  By then the
 * ring must be at the start point, and with direct write must accept records.
 */
static NvwalRdmaReceiver *
receiver_connect(PGconn *conn, const NvwalRing *ring, bool direct_write, NvwalRdmaWait wait,
				 NvwalError *err)
{
	NvwalRdmaReceiver *receiver = calloc(1, sizeof(NvwalRdmaReceiver));
	NvwalRdmaOffer offer;

	if (receiver == NULL)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "out of memory");
		return NULL;
	}
	receiver->ring = ring;
	receiver->stats.direct_write = direct_write;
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

	if (!receiver->reply_pending || !NvwalLinkCanSend(receiver->link))
		return true;
	receiver->reply_pending = false;
	receiver->stats.acks++;
	message.status.grant = receiver->grant = NvwalRingLimit(receiver->ring);
	message.status.notices = receiver->stats.batches;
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
	receiver->stats.batches++;
	receiver->stats.wal_bytes += batch->end - batch->start;

	/* The adapter's writes may sit in a cache, and must be durable before we report them. */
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

static NvwalRdmaStats
receiver_stats(const NvwalRdmaReceiver *receiver)
{
	NvwalRdmaStats stats = receiver->stats;

	stats.requests = NvwalLinkRequests(receiver->link);
	return stats;
}

const NvwalRdmaReceiverOps NvwalRdmaReceiverTable = {
	.connect = receiver_connect,
	.fd = receiver_fd,
	.poll = receiver_poll,
	.reply = receiver_reply,
	.stats = receiver_stats,
	.close = receiver_close,
};
