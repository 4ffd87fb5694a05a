/*
 * fuzz_stream.c
 *	  The RDMA sender and receiver, in any order of events and with forged messages.
 *
 * Without a forgery, neither end fails.  With one, the sender still writes only
 * within the ring and acknowledges only what it sent, and the receiver counts
 * only what it granted.  A memory ring's WAL is flushed only if a status says so.
 * The input is the method and the medium, the stream's start, and then a byte for
 * each event, followed by whatever that event needs.
 */
#include "postgres_fe.h"

#include "core/ring/records.h"
#include "tap-tests/fuzz/fuzz.h"
#include "tap-tests/mock/fabric.h"
#include "tap-tests/mock/ring.h"

static struct
{
	const uint8 *data;
	size_t size;
	NvwalRing *ring;
	NvwalSender *sender;
	NvwalReceiver *receiver;
	XLogRecPtr sent;
	XLogRecPtr had;		/* what the standby says that it had before the stream */
	XLogRecPtr flushed; /* the most that a true status has called so */
	bool forged;
} run;

static NvwalError err;

static uint64
near(uint64 base)
{
	return take_position(&run.data, &run.size, base);
}

static bool
send_batch(void)
{
	const char *wal = NvwalRdmaSenderTable.buffer(run.sender);
	size_t length = 1 + near(0) % NVWAL_RDMA_MAX_BATCH;
	XLogRecPtr limit = NvwalRdmaSenderTable.limit(run.sender);
	NvwalBatch batch = {.start = run.sent, .end = Min(run.sent + length, limit)};

	REQUIRE(limit % XLOG_BLCKSZ == 0);
	if (limit <= run.sent)
		return true;
	run.sent = batch.end;
	return NvwalRdmaSenderTable.send(run.sender, &batch, wal, &err);
}

static bool
deliver_some(void)
{
	PlaceSomePiece();
	FinishRequest(NVWAL_LINK_SENDER);
	return true;
}

static bool
poll_sender(void)
{
	bool first = NvwalRdmaSenderTable.stats(run.sender).acks == 0;
	NvwalReply reply;
	NvwalPoll result = NvwalRdmaSenderTable.poll(run.sender, &reply, &err);

	if (result != NVWAL_POLL_GOT)
		return result == NVWAL_POLL_NOTHING;
	if (first)
		run.had = Max(reply.write, reply.flush);
	REQUIRE(Max(reply.write, reply.flush) <= Max(run.sent, run.had));
	if (NvwalRingIsMemory(run.ring) && !run.forged)
		REQUIRE(reply.flush <= run.flushed &&
				NvwalRdmaSenderTable.stats(run.sender).batches <=
					NvwalRdmaReceiverTable.stats(run.receiver).batches + NVWAL_MAX_UNRECEIVED);
	return true;
}

static bool
deliver_all(void)
{
	DeliverEverything();
	return true;
}

static bool
send_status(void)
{
	XLogRecPtr durable = NvwalRingDurable(run.ring);
	NvwalReply reply = {.write = durable};

	reply.flush = run.flushed = NvwalRingIsMemory(run.ring) ? NvwalRingDrained(run.ring) : durable;
	return NvwalRdmaReceiverTable.reply(run.receiver, &reply, &err);
}

static bool
poll_receiver(void)
{
	XLogRecPtr before = NvwalRingDurable(run.ring);
	NvwalBatch batch;
	NvwalPoll result = NvwalRdmaReceiverTable.poll(run.receiver, &batch, &err);

	if (result == NVWAL_POLL_GOT)
		REQUIRE(batch.start == before && batch.end > before &&
				batch.end == NvwalRingDurable(run.ring) &&
				NvwalRdmaReceiverTable.stats(run.receiver).acks > 0);
	else
		REQUIRE(NvwalRingDurable(run.ring) == before);
	return result != NVWAL_POLL_FAILED;
}

static bool
drain(void)
{
	DrainMockRing();
	return true;
}

static bool
forge(NvwalLinkSide to, const NvwalMessage *message)
{
	uint8 wire[NVWAL_MAX_MESSAGE];

	run.forged = true;
	Inject(to, wire, NvwalMessageEncode(message, wire));
	return true;
}

static bool
forge_batch(void)
{
	NvwalMessage message = {.type = NVWAL_MESSAGE_BATCH};

	message.batch.start = near(NvwalRingDurable(run.ring));
	message.batch.end = near(message.batch.start);
	return forge(NVWAL_LINK_RECEIVER, &message);
}

static bool
forge_status(void)
{
	NvwalMessage message = {.type = NVWAL_MESSAGE_STATUS};

	message.status.grant = near(NvwalRingLimit(run.ring));
	message.status.notices = near(NvwalRdmaReceiverTable.stats(run.receiver).batches);
	message.status.reply.write = near(run.sent);
	message.status.reply.flush = near(message.status.reply.write);
	return forge(NVWAL_LINK_SENDER, &message);
}

static bool
forge_bytes(void)
{
	uint8 wire[NVWAL_MAX_MESSAGE] = {0};
	NvwalLinkSide to = near(0) % 2;
	size_t length = near(0) % (sizeof(wire) + 1);

	take(&run.data, &run.size, wire, length);
	run.forged = true;
	Inject(to, wire, length);
	return true;
}

/* Returns false if an end has failed. */
static bool
next_event(void)
{
	static bool (*const events[])(void) = {send_batch,	 deliver_some,	poll_sender, deliver_all,
										   send_status,	 poll_receiver, drain,		 forge_batch,
										   forge_status, forge_bytes};
	uint8 choice = 0;

	take(&run.data, &run.size, &choice, 1);
	return events[choice % lengthof(events)]();
}

static void
check_ring(void)
{
	XLogRecPtr durable = NvwalRingDurable(run.ring);

	REQUIRE(NvwalRingDrained(run.ring) <= durable && durable <= NvwalRingLimit(run.ring));
	REQUIRE(run.forged || durable <= run.sent);
}

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	uint8 method = 0;
	bool alive = true;

	take(&data, &size, &method, 1);
	memset(&run, 0, sizeof(run));
	run.data = data;
	run.size = size;

	/* The start is the standby's own choice, and no WAL comes near the last position. */
	run.sent = near(MOCK_CAPACITY) / 2;
	run.ring = ResetMockRing(run.sent);
	if (method & 2)
		run.ring->medium.kind = NVWAL_MEDIUM_MEMORY;
	ResetFabric(method);
	REQUIRE(ConnectEnds(run.ring, method & 1, &run.sender, &run.receiver, &err));
	REQUIRE(!fabric.direct_write || NvwalRingAcceptRecords(run.ring, &err));

	while (alive && run.size > 0)
	{
		alive = next_event();
		check_ring();
	}
	REQUIRE(alive || (run.forged && err.kind == NVWAL_ERROR_CONNECTION));

	NvwalRdmaReceiverTable.close(run.receiver);
	check_ring();
	NvwalRdmaSenderTable.close(run.sender);
	return 0;
}
