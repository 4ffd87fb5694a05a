/*
 * sender.c
 *	  The end that writes WAL into a standby's ring.
 *
 * A remote write cannot be checked afterwards, so its source must not change
 * while it is in flight.  Each batch is therefore written from a registered
 * buffer of its own, into which the walsender reads it.  That works whatever medium
 * the WAL is on, and a slow standby never holds on to any of this server's ring.
 *
 * A notice, the message B, tells the standby's CPU what has been written.  If the
 * standby persists, its answer is the acknowledgement.  With direct write the
 * completion of a flush is, and a notice only wakes replay and fetches a grant;
 * so batches go on without notices while the standby does not answer.
 *
 * Direct write to a memory ring lies between the two.  The flush acknowledges a
 * batch as written, but only the standby's CPU can get it to a disk.  So each batch
 * has a notice, and the adapter is never more than NVWAL_MAX_UNRECEIVED batches
 * ahead of that CPU.
 */
#include "c.h"

#include "core/ring/records.h"
#include "rdma/setup.h"

/* How long the standby has to take up an offer.  It pins its ring meanwhile. */
#define OFFER_LIFETIME_MS 30000

StaticAssertDecl(2 * NVWAL_LINK_WINDOW <= NVWAL_RECORD_SLOTS, "see core/ring/records.c");

struct NvwalSender
{
	NvwalLink *link;
	uint8 secret[NVWAL_RDMA_SECRET_SIZE];
	int64 offer_expires;
	NvwalRdmaMethod method;
	size_t capacity; /* of the standby's ring */
	NvwalStreamStats stats;

	/* What the standby has said */
	XLogRecPtr grant;
	uint64 notices_received;
	NvwalReply reply;

	uint64 notices_sent;
	NvwalBatch unnoticed; /* written, but in no notice yet */
	XLogRecPtr reach;	  /* the standby can have no WAL beyond this */

	/* What direct write has acknowledged */
	uint64 batches_flushed;
	XLogRecPtr flushed;

	struct
	{
		char wal[NVWAL_RDMA_MAX_BATCH];
		NvwalRecord record;
	} buffers[NVWAL_LINK_WINDOW];
};

static void
sender_close(NvwalSender *sender)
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
	*port = first;
	if (NvwalLinkListenFrom(link, address, port, last, err))
		return true;
	NvwalDetail(err, "No port from %d to %d is free.", first, last);
	return NvwalHint(err, "Widen nvwal_rdma_ports; each standby needs a port.");
}

/* Start listening for the one standby that will be told "offer". */
static NvwalSender *
sender_listen(const char *address, int first_port, int last_port, NvwalRdmaOptions options,
			  NvwalRdmaOffer *offer, NvwalError *err)
{
	NvwalSender *sender = calloc(1, sizeof(NvwalSender));

	if (sender == NULL)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "out of memory");
		return NULL;
	}
	sender->link = NvwalLinkOpen(NVWAL_LINK_SENDER, address, options, err);
	if (sender->link == NULL ||
		!NvwalLinkRegister(sender->link, sender->buffers, sizeof(sender->buffers), NVWAL_FLUSH_NONE,
						   err) ||
		!listen_on_free_port(sender->link, address, first_port, last_port, &offer->port, err) ||
		!NvwalRandom(sender->secret, sizeof(sender->secret), err))
	{
		sender_close(sender);
		return NULL;
	}
	sender->offer_expires = NvwalDeadline(OFFER_LIFETIME_MS);
	memcpy(offer->secret, sender->secret, sizeof(offer->secret));
	return sender;
}

/* Where the data area starts in the standby's region */
static size_t
data_offset(const NvwalSender *sender)
{
	return sender->stats.direct_write ? NVWAL_RECORD_PAGE : 0;
}

static bool
use_key(NvwalSender *sender, const NvwalMemoryKey *key, NvwalError *err)
{
	size_t size;

	if (!NvwalLinkUseKey(sender->link, key, NvwalFlushOf(sender->method), &size, err))
		return false;

	/* A batch must fit, so that it wraps at most once. */
	sender->capacity = size - data_offset(sender);
	return (size >= data_offset(sender) + NVWAL_RDMA_MAX_BATCH &&
			sender->capacity % XLOG_BLCKSZ == 0) ||
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "standby's ring has the impossible size %zu", size);
}

/* Wait for the standby to connect.  The offer is good for this one call. */
static bool
sender_accept(NvwalSender *sender, NvwalRdmaMethod method, NvwalWait wait, int *dropped,
			  NvwalError *err)
{
	NvwalMemoryKey key;
	bool connected;

	*dropped = 0;
	if (NvwalDeadline(0) > sender->offer_expires)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "RDMA offer has expired");
		NvwalDetail(err, "The standby did not take it up within %d seconds.",
					OFFER_LIFETIME_MS / 1000);
		return NvwalHint(err, "If it takes that long to register its ring, lower its nvwal_size.");
	}
	connected = NvwalHandshakeAccept(sender->link, sender->secret, wait, &key, dropped, err);
	NvwalLinkStopListening(sender->link);
	explicit_bzero(sender->secret, sizeof(sender->secret));

	sender->method = method;
	sender->stats.direct_write = method != NVWAL_RDMA_STANDBY_PERSISTS;
	return connected && use_key(sender, &key, err);
}

static int
sender_fd(const NvwalSender *sender)
{
	return NvwalLinkFd(sender->link);
}

static bool
sender_has_news(NvwalSender *sender)
{
	return NvwalLinkHasNews(sender->link);
}

static bool
sender_arm(NvwalSender *sender)
{
	return NvwalLinkArm(sender->link);
}

static bool
may_send_notice(const NvwalSender *sender)
{
	return NvwalLinkCanSend(sender->link) &&
		sender->notices_sent - sender->notices_received < NVWAL_MAX_UNRECEIVED;
}

/*
 * A batch may be sent now if it ends at or below this page boundary.  Its buffer
 * is free once the flush or the notice that followed its last use has completed.
 */
static XLogRecPtr
sender_limit(const NvwalSender *sender)
{
	if (sender->stats.direct_write &&
		sender->stats.batches - sender->batches_flushed >= NVWAL_LINK_WINDOW)
		return InvalidXLogRecPtr;
	if (sender->method != NVWAL_RDMA_DIRECT_WRITE && !may_send_notice(sender))
		return InvalidXLogRecPtr;
	return sender->grant;
}

static char *
sender_buffer(NvwalSender *sender)
{
	return sender->buffers[sender->stats.batches % NVWAL_LINK_WINDOW].wal;
}

static bool
send_notice(NvwalSender *sender, NvwalError *err)
{
	NvwalMessage message = {.type = NVWAL_MESSAGE_BATCH, .batch = sender->unnoticed};

	if (message.batch.start == message.batch.end || !may_send_notice(sender))
		return true;
	sender->notices_sent++;
	sender->unnoticed.start = sender->unnoticed.end;
	return NvwalLinkSend(sender->link, &message, err);
}

static bool
write_from(NvwalSender *sender, const void *source, size_t length, size_t remote_offset,
		   NvwalError *err)
{
	return NvwalLinkWrite(sender->link, remote_offset,
						  (const char *) source - (const char *) sender->buffers, length, err);
}

static bool
write_wal(NvwalSender *sender, const NvwalBatch *batch, const char *wal, NvwalError *err)
{
	size_t length = batch->end - batch->start;
	size_t first = NvwalSpan(sender->capacity, batch->start, batch->end);
	size_t base = data_offset(sender);

	Assert(wal == sender_buffer(sender));
	return write_from(sender, wal, first, base + batch->start % sender->capacity, err) &&
		(first == length || write_from(sender, wal + first, length - first, base, err));
}

static bool
write_record(NvwalSender *sender, const NvwalBatch *batch, const char *wal, NvwalError *err)
{
	uint64 number = sender->stats.batches;
	NvwalRecord *record = &sender->buffers[number % NVWAL_LINK_WINDOW].record;

	*record = NvwalMakeRecord(sender->flushed, batch->start, batch->end, wal);
	return write_from(sender, record, sizeof(*record),
					  number % NVWAL_RECORD_SLOTS * NVWAL_CACHE_LINE, err);
}

/* Post what follows a batch's writes.  A flush vouches for all that was posted before it. */
static bool
finish_batch(NvwalSender *sender, NvwalError *err)
{
	/*
	 * A memory ring must have the notice before the acknowledgement.  If that were lost
	 * with our power, the standby would hold a commit's only copy, and not know to drain it.
	 */
	if (sender->method == NVWAL_RDMA_DIRECT_WRITE_TO_MEMORY && !send_notice(sender, err))
		return false;

	/* The WAL and its record must both be durable before the acknowledgement. */
	if (sender->stats.direct_write && !NvwalLinkFlush(sender->link, err))
		return false;
	return send_notice(sender, err);
}

/* A batch's requests are posted together, and cost one round trip. */
static bool
sender_send(NvwalSender *sender, const NvwalBatch *batch, const char *wal, NvwalError *err)
{
	XLogRecPtr unnoticed = sender->stats.batches == 0 ? batch->start : sender->unnoticed.start;

	if (batch->end > sender_limit(sender) || batch->end - batch->start > NVWAL_RDMA_MAX_BATCH)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION, "WAL up to %X/%X does not fit in the grant",
						 LSN_FORMAT_ARGS(batch->end));

	/* The standby cannot have drained what it has not been told of. */
	if (sender->grant - unnoticed > sender->capacity)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION, "standby has granted more than its ring");

	if (!write_wal(sender, batch, wal, err) ||
		(sender->stats.direct_write && !write_record(sender, batch, wal, err)))
		return false;
	sender->stats.batches++;
	sender->stats.wal_bytes += batch->end - batch->start;
	sender->reach = Max(sender->reach, batch->end);
	sender->unnoticed = *batch;
	sender->unnoticed.start = unnoticed;
	return finish_batch(sender, err);
}

static bool
take_status(NvwalSender *sender, const NvwalMessage *message, NvwalError *err)
{
	const NvwalReply *reply = &message->status.reply;
	XLogRecPtr reported = Max(reply->write, reply->flush);

	/* A stream may start below the end of what the standby has, and reports, already. */
	if (sender->stats.acks++ == 0)
		sender->reach = reported;

	if (message->status.grant < sender->grant || message->status.grant % XLOG_BLCKSZ != 0 ||
		message->status.notices < sender->notices_received ||
		message->status.notices > sender->notices_sent || reported > sender->reach)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION, "received an impossible RDMA status");

	sender->grant = message->status.grant;
	sender->notices_received = message->status.notices;
	sender->reply = *reply;
	return true;
}

/* Returns true if a flush has acknowledged more than the standby has. */
static bool
take_flushes(NvwalSender *sender)
{
	uint64 count = NvwalLinkFlushed(sender->link);

	if (count == sender->batches_flushed)
		return false;
	sender->batches_flushed = count;
	sender->flushed = sender->buffers[(count - 1) % NVWAL_LINK_WINDOW].record.end;
	return sender->flushed >
		(sender->method == NVWAL_RDMA_DIRECT_WRITE ? sender->reply.flush : sender->reply.write);
}

/* Get the next status update: the standby's, or ours on its behalf after a flush. */
static NvwalPoll
sender_poll(NvwalSender *sender, NvwalReply *reply, NvwalError *err)
{
	NvwalMessage message;
	NvwalPoll result = NvwalLinkPoll(sender->link, NVWAL_MESSAGE_STATUS, &message, err);

	if (result == NVWAL_POLL_FAILED ||
		(result == NVWAL_POLL_GOT && !take_status(sender, &message, err)) ||
		!send_notice(sender, err))
		return NVWAL_POLL_FAILED;
	if (!take_flushes(sender) && result == NVWAL_POLL_NOTHING)
		return NVWAL_POLL_NOTHING;

	/* The standby's CPU lags behind, and must not take an acknowledgement back. */
	*reply = sender->reply;
	reply->write = Max(reply->write, sender->flushed);
	if (sender->method == NVWAL_RDMA_DIRECT_WRITE)
		reply->flush = Max(reply->flush, sender->flushed);
	sender->reply.reply_requested = false;
	return NVWAL_POLL_GOT;
}

static bool
sender_all_received(const NvwalSender *sender)
{
	return sender->unnoticed.start == sender->unnoticed.end &&
		sender->notices_received == sender->notices_sent;
}

static NvwalStreamStats
sender_stats(const NvwalSender *sender)
{
	NvwalStreamStats stats = sender->stats;

	stats.library = NvwalLinkLibrary(sender->link);
	stats.requests = NvwalLinkRequests(sender->link);
	return stats;
}

const NvwalSenderOps NvwalRdmaSenderTable = {
	.transport = NVWAL_TRANSPORT_RDMA,
	.own_channel = true,
	.send = sender_send,
	.fd = sender_fd,
	.has_news = sender_has_news,
	.arm = sender_arm,
	.buffer = sender_buffer,
	.buffer_size = NVWAL_RDMA_MAX_BATCH,
	.poll = sender_poll,
	.limit = sender_limit,
	.all_received = sender_all_received,
	.stats = sender_stats,
	.close = sender_close,
};

const NvwalRdmaListenerOps NvwalRdmaListenerTable = {
	.listen = sender_listen,
	.accept = sender_accept,
	.sender_ops = &NvwalRdmaSenderTable,
};
