/*
 * test_stream.c
 *	  The RDMA sender and receiver: what they post, and that each checks the other.
 */
#include "postgres_fe.h"

#include "core/ring/records.h"
#include "tap-tests/mock/fabric.h"
#include "tap-tests/mock/ring.h"
#include "tap-tests/unit/tap.h"

#define BASE (6 * MOCK_CAPACITY - XLOG_BLCKSZ)
#define GRANT (BASE + MOCK_CAPACITY)
#define BATCH ((size_t) 100)

static const NvwalSenderOps *const sender_ops = &NvwalRdmaSenderTable;
static const NvwalReceiverOps *const receiver_ops = &NvwalRdmaReceiverTable;

static bool direct_write;
static bool memory;
static bool adapter_flushes; /* the sender may call WAL flushed by itself */
static const char *method;
static NvwalRing *ring;
static NvwalSender *sender;
static NvwalReceiver *receiver;
static XLogRecPtr sent;
static NvwalReply reply; /* the last that the sender has passed on */
static NvwalError err;

static void
reset(void)
{
	ResetFabric(1);
	ring = ResetMockRing(BASE);
	if (memory)
		ring->medium.kind = NVWAL_MEDIUM_MEMORY;
	sent = BASE;
}

static void
disconnect(void)
{
	receiver_ops->close(receiver);
	sender_ops->close(sender);
}

/* Returns false if the sender has failed. */
static bool
poll_sender(void)
{
	NvwalPoll result;

	DeliverEverything();
	while ((result = sender_ops->poll(sender, &reply, &err)) == NVWAL_POLL_GOT)
		;
	return result != NVWAL_POLL_FAILED;
}

static bool
poll_receiver(void)
{
	NvwalBatch batch;
	NvwalPoll result;

	DeliverEverything();
	while ((result = receiver_ops->poll(receiver, &batch, &err)) == NVWAL_POLL_GOT)
		;
	return result != NVWAL_POLL_FAILED;
}

/* Let the standby take what has come, and the sender its answer. */
static void
answer(void)
{
	NvwalReply status = {0};

	must(poll_receiver(), &err);
	status.write = status.flush = NvwalRingDurable(ring);
	must(receiver_ops->reply(receiver, &status, &err) && poll_sender(), &err);
}

static bool
send_wal(size_t length)
{
	NvwalBatch batch = {.start = sent, .end = sent + length, .sender_end = sent};

	sent += length;
	return sender_ops->send(sender, &batch, sender_ops->buffer(sender), &err);
}

static void
begin_stream(void)
{
	reset();
	must(ConnectEnds(ring, direct_write, &sender, &receiver, &err) &&
			 (!direct_write || NvwalRingAcceptRecords(ring, &err)),
		 &err);
	answer();
}

/* A stream in which one batch has been answered, and a second has not */
static void
begin_mid_stream(void)
{
	begin_stream();
	must(send_wal(BATCH), &err);
	answer();
	must(send_wal(BATCH) && poll_sender(), &err);
}

static void
inject(NvwalLinkSide to, NvwalMessage message)
{
	uint8 wire[NVWAL_MAX_MESSAGE];

	Inject(to, wire, NvwalMessageEncode(&message, wire));
}

static bool
takes_status(XLogRecPtr grant, uint64 batches, XLogRecPtr write, XLogRecPtr flush)
{
	inject(NVWAL_LINK_SENDER,
		   (NvwalMessage){NVWAL_MESSAGE_STATUS, .status = {grant, batches, {write, flush}}});
	return poll_sender();
}

static bool
takes_batch(XLogRecPtr start, XLogRecPtr end)
{
	inject(NVWAL_LINK_RECEIVER, (NvwalMessage){NVWAL_MESSAGE_BATCH, .batch = {start, end}});
	return poll_receiver();
}

static bool
said(const char *text)
{
	return err.kind == NVWAL_ERROR_CONNECTION && strstr(err.message, text) != NULL;
}

static bool
has_posted(uint64 writes, uint64 flushes, uint64 sends)
{
	NvwalRequests requests = sender_ops->stats(sender).requests;

	return requests.writes == writes && requests.flushes == flushes && requests.sends == sends;
}

static void
test_requests(void)
{
	const NvwalLink *link = &fabric.links[NVWAL_LINK_RECEIVER];
	size_t records = direct_write ? NVWAL_RECORD_PAGE : 0;
	uint64 extra = direct_write ? 1 : 0;

	begin_stream();
	ok(link->region == NvwalRingData(ring) - records && link->size == records + MOCK_CAPACITY,
	   "%s: nothing else of the header is registered", method);
	ok(send_wal(BATCH) && has_posted(1 + extra, extra, 1), "%s: a batch is posted at once", method);
	ok(send_wal(XLOG_BLCKSZ) && has_posted(3 + 2 * extra, 2 * extra, 2),
	   "%s: one that wraps takes one more write", method);

	while (PlaceSomePiece())
		;
	ok(sender_ops->poll(sender, &reply, &err) == NVWAL_POLL_NOTHING,
	   "%s: writes that have merely landed acknowledge nothing", method);
	ok(poll_sender() && reply.write == (direct_write ? sent : BASE), "%s: the adapter alone %s",
	   method, direct_write ? "acknowledges them" : "acknowledges nothing");
	ok(reply.flush == (adapter_flushes ? sent : BASE) && reply.apply == InvalidXLogRecPtr,
	   "%s: they are then %s, and not applied", method,
	   adapter_flushes ? "flushed" : "not flushed");
	ok(takes_status(GRANT, 1, BASE + BATCH, BASE + BATCH) &&
		   reply.write == (direct_write ? sent : BASE + BATCH) &&
		   reply.flush == (adapter_flushes ? sent : BASE + BATCH),
	   "%s: a late status takes nothing back", method);
	disconnect();
}

static void
test_one_copy(void)
{
	const char *buffer;

	begin_stream();
	buffer = sender_ops->buffer(sender);
	ok(send_wal(BATCH) && fabric.links[NVWAL_LINK_SENDER].queue[0].source == buffer,
	   "%s: the adapter reads a batch where the walsender put it", method);
	ok(sender_ops->buffer(sender) != buffer, "%s: the next batch goes elsewhere", method);
	disconnect();
}

static bool
has_news(NvwalLinkSide side)
{
	return side == NVWAL_LINK_SENDER ? sender_ops->has_news(sender)
									 : receiver_ops->has_news(receiver);
}

static bool
arm(NvwalLinkSide side)
{
	return side == NVWAL_LINK_SENDER ? sender_ops->arm(sender) : receiver_ops->arm(receiver);
}

/* A batch raises a completion at each end. */
static void
make_news(void)
{
	must(send_wal(BATCH), &err);
	DeliverEverything();
}

static void
test_waiting(NvwalLinkSide side, const char *end)
{
	bool (*poll_end)(void) = side == NVWAL_LINK_SENDER ? poll_sender : poll_receiver;

	begin_stream();
	make_news();
	ok(has_news(side) && poll_end() && !has_news(side) && !fabric.links[side].armed,
	   "%s: a %s that polls finds news, and arms nothing", method, end);
	ok(arm(side) && !WouldWake(side), "%s: once armed, the %s can sleep", method, end);
	make_news();
	ok(WouldWake(side), "%s: news then wakes the %s", method, end);

	must(poll_end(), &err);
	make_news();
	ok(!arm(side), "%s: news from just before the arming keeps the %s awake", method, end);
	ok(poll_end() && arm(side), "%s: until the %s has taken it", method, end);

	fabric.links[side == NVWAL_LINK_SENDER ? NVWAL_LINK_RECEIVER : NVWAL_LINK_SENDER].open = false;
	ok(!arm(side) && !poll_end() && said("has ended"), "%s: a %s does not sleep on a lost peer",
	   method, end);
	disconnect();
}

static void
test_stopped_standby(void)
{
	XLogRecPtr expected =
		adapter_flushes ? GRANT : BASE + (size_t) NVWAL_MAX_UNRECEIVED * XLOG_BLCKSZ;

	begin_stream();
	while (sent < sender_ops->limit(sender))
		must(send_wal(XLOG_BLCKSZ) && poll_sender(), &err);
	ok(sent == expected && reply.write == (direct_write ? sent : BASE) &&
		   reply.flush == (adapter_flushes ? sent : BASE),
	   "%s: a stopped standby stops the sender at the end of its %s", method,
	   adapter_flushes ? "grant" : "receive buffers");
	ok(fabric.links[NVWAL_LINK_RECEIVER].unread == NVWAL_MAX_UNRECEIVED &&
		   !sender_ops->all_received(sender),
	   "%s: it gets no more messages than it has room for", method);

	answer();
	answer();
	ok(NvwalRingDurable(ring) == sent && sender_ops->all_received(sender),
	   "%s: when it goes on, it hears of everything", method);
	disconnect();
}

/* The owner of a memory ring takes batches, but makes no reply while it waits for its disk. */
static void
test_slow_disk(void)
{
	NvwalReply status = {.write = BASE, .flush = BASE};
	int batches = 0;

	/* The last of these finds no slot, and goes out when batches have been taken. */
	begin_stream();
	must(poll_receiver(), &err);
	for (int i = 0; i <= NVWAL_LINK_WINDOW; i++)
		must(receiver_ops->reply(receiver, &status, &err), &err);

	for (; sent < sender_ops->limit(sender); batches++)
		must(send_wal(BATCH) && poll_receiver() && poll_sender(), &err);
	is(batches, NVWAL_MAX_UNRECEIVED, "a standby that withholds its reply holds the sender back");
	answer();
	ok(sender_ops->limit(sender) == GRANT, "%s: until it replies", method);
	disconnect();
}

/* The sender loses its power as soon as it has acknowledged a batch. */
static void
test_last_batch(void)
{
	begin_stream();
	must(send_wal(BATCH), &err);
	while (reply.write < sent && (PlaceSomePiece() || FinishRequest(NVWAL_LINK_SENDER)))
		must(sender_ops->poll(sender, &reply, &err) != NVWAL_POLL_FAILED, &err);
	fabric.links[NVWAL_LINK_SENDER].queued = 0;
	ok(reply.write == sent && poll_receiver() && NvwalRingDurable(ring) == sent,
	   "%s: the standby hears of every acknowledged batch, and so can drain it", method);
	disconnect();
}

static void
test_cut_off(void)
{
	begin_stream();
	must(send_wal(BATCH), &err);
	while (PlaceSomePiece())
		;
	disconnect();
	ok(NvwalRingDurable(ring) == (direct_write ? sent : BASE), "%s: the cut-off %s", method,
	   direct_write ? "finds a batch by its record" : "ignores a batch without a notice");
}

/* send_wal() gives each batch's start as the sender's end, so every batch has its own. */
static void
test_sender_end(void)
{
	NvwalBatch batch;
	XLogRecPtr longest = 0;
	int wrong = 0;

	begin_stream();
	while (NvwalRingDurable(ring) < BASE + 3 * BATCH * NVWAL_MAX_UNRECEIVED)
	{
		for (int i = 0; i < 2 * NVWAL_MAX_UNRECEIVED && sent < sender_ops->limit(sender); i++)
			must(send_wal(BATCH) && poll_sender(), &err);
		while (receiver_ops->poll(receiver, &batch, &err) == NVWAL_POLL_GOT)
		{
			wrong += batch.sender_end != batch.end - BATCH;
			longest = Max(longest, batch.end - batch.start);
		}
		answer();
	}
	ok((longest > BATCH) == adapter_flushes, "%s: batches %s share a notice", method,
	   adapter_flushes ? "may" : "never");
	ok(wrong == 0, "%s: a notice has the sender's end as its last batch gave it", method);
	disconnect();
}

/* Returns how many of the sender's next status updates ask for a reply. */
static int
pings_passed_on(void)
{
	int pings = 0;

	DeliverEverything();
	while (sender_ops->poll(sender, &reply, &err) == NVWAL_POLL_GOT)
		pings += reply.reply_requested;
	return pings;
}

static void
test_pings(void)
{
	NvwalReply plain = {.write = BASE, .flush = BASE};
	NvwalReply ping = {.write = BASE, .flush = BASE, .reply_requested = true};

	begin_stream();
	must(receiver_ops->reply(receiver, &plain, &err), &err);
	DeliverEverything();
	ok(sender_ops->poll(sender, &reply, &err) == NVWAL_POLL_GOT,
	   "%s: the answer to a ping is heard, though it says nothing new", method);

	must(receiver_ops->reply(receiver, &ping, &err), &err);
	ok(pings_passed_on() == 1 && send_wal(BATCH) && pings_passed_on() == 0,
	   "%s: the standby's ping is passed on once", method);

	must(poll_receiver(), &err);
	for (int i = 0; i < NVWAL_LINK_WINDOW + 2; i++)
		must(receiver_ops->reply(receiver, i == NVWAL_LINK_WINDOW ? &ping : &plain, &err), &err);
	ok(poll_receiver() && pings_passed_on() == 1, "%s: even if it had to wait for a slot", method);
	disconnect();
}

static void
test_bad_statuses(void)
{
	static const struct
	{
		const char *what;
		XLogRecPtr grant;
		uint64 batches;
		XLogRecPtr write, flush;
	} cases[] = {
		{"takes back space", GRANT - XLOG_BLCKSZ, 2, BASE, BASE},
		{"grants part of a page", GRANT + 1, 2, BASE, BASE},
		{"has lost a batch", GRANT, 0, BASE, BASE},
		{"has a batch too many", GRANT, 3, BASE, BASE},
		{"has all the batches there can be", GRANT, PG_UINT64_MAX, BASE, BASE},
		{"has written more than was sent", GRANT, 2, BASE + 2 * BATCH + 1, BASE},
		{"has flushed more than was sent", GRANT, 2, BASE, BASE + 2 * BATCH + 1},
		{"has flushed everything", GRANT, 2, PG_UINT64_MAX, PG_UINT64_MAX},
	};

	begin_mid_stream();
	ok(takes_status(GRANT, 2, sent, sent) && reply.flush == sent,
	   "%s: a status may cover all that was sent", method);
	disconnect();

	for (size_t i = 0; i < lengthof(cases); i++)
	{
		begin_mid_stream();
		ok(!takes_status(cases[i].grant, cases[i].batches, cases[i].write, cases[i].flush) &&
			   said("impossible RDMA status"),
		   "%s: a status that %s is refused", method, cases[i].what);
		disconnect();
	}
}

/* A stream starts at a segment's first byte, and PostgreSQL goes on reporting what it had. */
static void
test_restarted_stream(void)
{
	XLogRecPtr had = BASE + 5 * BATCH;

	reset();
	must(ConnectEnds(ring, direct_write, &sender, &receiver, &err), &err);
	ok(takes_status(GRANT, 0, had, had) && send_wal(BATCH) && takes_status(GRANT, 1, sent, had) &&
		   reply.flush == had,
	   "%s: a status may cover what the standby had at the start", method);
	ok(!takes_status(GRANT, 1, sent, had + 1), "%s: but no more", method);
	disconnect();
}

static void
test_bad_grants(void)
{
	static const XLogRecPtr grants[] = {GRANT + XLOG_BLCKSZ, PG_UINT64_MAX - XLOG_BLCKSZ + 1};

	for (size_t i = 0; i < lengthof(grants); i++)
	{
		begin_stream();
		ok(!(takes_status(grants[i], 0, BASE, BASE) && send_wal(BATCH)) &&
			   said("more than its ring") && has_posted(0, 0, 0),
		   "%s: nothing is written under a grant up to %X/%X", method, LSN_FORMAT_ARGS(grants[i]));
		disconnect();
	}

	reset();
	must(ConnectEnds(ring, direct_write, &sender, &receiver, &err), &err);
	ok(!send_wal(1) && has_posted(0, 0, 0), "%s: nor before the first grant", method);
	ok(!takes_batch(BASE, BASE + 1), "%s: nor is anything received then", method);
	disconnect();

	begin_stream();
	ok(!send_wal(NVWAL_RDMA_MAX_BATCH + 1) && has_posted(0, 0, 0),
	   "%s: a batch cannot exceed its buffer", method);
	sent = GRANT - 1;
	ok(!send_wal(2) && said("does not fit") && has_posted(0, 0, 0), "%s: nor the grant", method);
	disconnect();
}

static void
test_bad_batches(void)
{
	static const struct
	{
		const char *what;
		XLogRecPtr start, end;
	} cases[] = {
		{"leaves a gap", BASE + BATCH + 1, BASE + 2 * BATCH},
		{"overlaps the last", BASE + BATCH - 1, BASE + 2 * BATCH},
		{"repeats the last", BASE, BASE + BATCH},
		{"is a lap ahead", GRANT + BATCH, GRANT + 2 * BATCH},
		{"is empty", BASE + BATCH, BASE + BATCH},
		{"ends before it starts", BASE + BATCH, BASE},
		{"ends beyond the grant", BASE + BATCH, GRANT + 1},
		{"ends at the last position", BASE + BATCH, PG_UINT64_MAX},
	};

	for (size_t i = 0; i < lengthof(cases); i++)
	{
		begin_stream();
		must(takes_batch(BASE, BASE + BATCH), &err);
		ok(!takes_batch(cases[i].start, cases[i].end) && said("received WAL from") &&
			   NvwalRingHeader(ring)->durable == BASE + BATCH,
		   "%s: a batch that %s is refused", method, cases[i].what);
		disconnect();
	}

	begin_stream();
	ok(takes_batch(BASE, GRANT), "%s: a batch may end at the grant", method);
	DrainMockRing();
	ok(!takes_batch(GRANT, GRANT + 1), "%s: free space is no use until it is granted", method);
	disconnect();
}

static void
test_bad_sizes(void)
{
	size_t records = direct_write ? NVWAL_RECORD_PAGE : 0;
	size_t sizes[] = {1,
					  NVWAL_RECORD_PAGE,
					  records + NVWAL_RDMA_MAX_BATCH - XLOG_BLCKSZ,
					  records + MOCK_CAPACITY + 1,
					  NVWAL_RECORD_PAGE - records + MOCK_CAPACITY,
					  SIZE_MAX};

	for (size_t i = 0; i < lengthof(sizes); i++)
	{
		reset();
		fabric.claimed_size = sizes[i];
		ok(!ConnectEnds(ring, direct_write, &sender, &receiver, &err) && said("impossible size"),
		   "%s: a region of %zu bytes is refused", method, sizes[i]);
	}
}

static void
test_versions(void)
{
	static const struct
	{
		int version;
		bool memory;
		NvwalRdmaMethod method;
		NvwalFlushType flush;
	} cases[] = {
		{1, false, NVWAL_RDMA_STANDBY_PERSISTS, NVWAL_FLUSH_NONE},
		{2, false, NVWAL_RDMA_DIRECT_WRITE, NVWAL_FLUSH_DURABLE},
		{3, false, NVWAL_RDMA_DIRECT_WRITE, NVWAL_FLUSH_DURABLE},
		{1, true, NVWAL_RDMA_STANDBY_PERSISTS, NVWAL_FLUSH_NONE},
		{2, true, NVWAL_RDMA_STANDBY_PERSISTS, NVWAL_FLUSH_NONE},
		{3, true, NVWAL_RDMA_DIRECT_WRITE_TO_MEMORY, NVWAL_FLUSH_VISIBLE},
	};
	const NvwalLink *link = &fabric.links[NVWAL_LINK_RECEIVER];

	for (size_t i = 0; i < lengthof(cases); i++)
	{
		bool direct = cases[i].method != NVWAL_RDMA_STANDBY_PERSISTS;

		memory = cases[i].memory;
		reset();
		fabric.version = cases[i].version;
		must(ConnectEnds(ring, true, &sender, &receiver, &err), &err);
		ok(fabric.method == cases[i].method && link->flush == cases[i].flush &&
			   sender_ops->stats(sender).direct_write == direct &&
			   receiver_ops->stats(receiver).direct_write == direct &&
			   link->region == (direct ? NvwalRingRecords(ring) : NvwalRingData(ring)),
		   "a sender of version %d serves a %s ring by \"%s\"", cases[i].version,
		   memory ? "memory" : "pmem", direct ? "direct write" : "standby persists");
		disconnect();
	}
}

static void
test_method(bool direct, bool in_memory, const char *name)
{
	direct_write = direct;
	memory = in_memory;
	adapter_flushes = direct && !in_memory;
	method = name;
	test_requests();
	test_one_copy();
	test_waiting(NVWAL_LINK_SENDER, "sender");
	test_waiting(NVWAL_LINK_RECEIVER, "receiver");
	test_stopped_standby();
	if (memory)
		test_slow_disk();
	if (memory && direct_write)
		test_last_batch();
	test_cut_off();
	test_sender_end();
	test_pings();
	test_bad_statuses();
	test_restarted_stream();
	test_bad_grants();
	test_bad_batches();
	test_bad_sizes();
}

int
main(void)
{
	test_method(false, false, "standby persists");
	test_method(true, false, "direct write");
	test_method(false, true, "standby persists, in memory");
	test_method(true, true, "direct write to memory");
	test_versions();
	return done_testing();
}
