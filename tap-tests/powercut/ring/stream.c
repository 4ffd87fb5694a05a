/*
 * stream.c
 *	  Calls the RDMA sender and receiver as the walsender and the walreceiver do.
 *
 * The two ends, their adapters and the drainer take turns at random.  Whatever
 * the sender reports as flushed is acknowledged, and must survive.
 */
#include "postgres.h"

#include "core/ring/drain.h"
#include "core/ring/records.h"
#include "tap-tests/mock/fabric.h"
#include "tap-tests/powercut/ring/machine.h"
#include "tap-tests/powercut/ring/model.h"
#include "tap-tests/powercut/ring/server.h"
#include "tap-tests/powercut/ring/stream.h"

SIMULATE(calloc);
SIMULATE(free);

Stream stream;

static const NvwalSenderOps *const sender = &NvwalRdmaSenderTable;
static const NvwalReceiverOps *const receiver = &NvwalRdmaReceiverTable;
static NvwalRing *const ring = &server.ring;
static NvwalError err;

void *
sim_calloc(size_t count, size_t size)
{
	char *memory = stream.heap + stream.allocated;

	stream.allocated += MAXALIGN(count * size);
	if (stream.allocated > HEAP_SIZE)
		Violation("the stream has run out of memory");
	return memset(memory, 0, count * size);
}

/* All of it is freed when the next stream starts. */
void
sim_free(void *memory)
{
}

/* Replay reads what lies below the durable position, with no crash in between. */
static void
check_ring(XLogRecPtr start)
{
	static char expected[MAX_CAPACITY];
	XLogRecPtr end = NvwalRingDurable(ring);

	if (end > stream.sent)
		Violation("the ring vouches for WAL that was never sent");
	for (size_t span; start < end; start += span)
	{
		span = NvwalSpan(ring->capacity, start, end);
		GenerateWAL(expected, start, span);
		if (memcmp(NvwalRingAddress(ring, start), expected, span) != 0)
			Violation("the ring has wrong WAL after %X/%X", LSN_FORMAT_ARGS(start));
	}
}

static void
send_batch(void)
{
	char *wal = sender->buffer(stream.sender);
	XLogRecPtr limit = Min(stream.available, sender->limit(stream.sender));
	NvwalBatch batch = {.start = stream.sent};

	if (limit <= stream.sent)
		return;
	batch.end = SomewhereIn(stream.sent + stream.batch_size / 2, stream.sent + stream.batch_size);
	stream.sent = batch.end = Min(batch.end, limit);
	GenerateWAL(wal, batch.start, batch.end - batch.start);
	Must(sender->send(stream.sender, &batch, wal, &err), &err);
}

static NvwalPoll
take_reply(void)
{
	NvwalReply reply;
	NvwalPoll result = sender->poll(stream.sender, &reply, &err);

	if (result != NVWAL_POLL_GOT)
		return result;
	if (reply.flush < stream.acknowledged)
		Violation("an acknowledgement has been taken back");
	stream.acknowledged = reply.flush;
	if (reply.flush > stream.replayed)
		Acknowledge(reply.flush);
	return result;
}

static void
poll_sender(void)
{
	Must(take_reply() != NVWAL_POLL_FAILED || !fabric.links[NVWAL_LINK_RECEIVER].open, &err);
}

static void
place_piece(void)
{
	if (PlaceSomePiece())
		PersistenceStep();
}

static void
finish_request(void)
{
	if (FinishRequest(NVWAL_LINK_SENDER))
		PersistenceStep();
}

static void
deliver_status(void)
{
	FinishRequest(NVWAL_LINK_RECEIVER);
}

static void
drain_step(void)
{
	Must(NvwalDrainStep(ring, &pg_wal, &err), &err);
}

/* As the walreceiver, whose positions both start where replay has got to */
static void
send_status(void)
{
	XLogRecPtr durable = NvwalRingDurable(ring);
	NvwalReply reply = {.write = durable > server.stream_start ? durable : stream.replayed,
						.flush = Max(durable, stream.replayed)};

	Must(receiver->reply(stream.receiver, &reply, &err), &err);
}

static void
receive_batch(void)
{
	NvwalBatch batch;
	NvwalPoll result = receiver->poll(stream.receiver, &batch, &err);

	Must(result != NVWAL_POLL_FAILED, &err);
	if (result == NVWAL_POLL_NOTHING)
		return;
	check_ring(batch.start);
	send_status();
	if (NvwalRingDurable(ring) < NvwalRingLimit(ring))
		return;
	while (NvwalRingDurable(ring) == NvwalRingLimit(ring))
		drain_step();
	send_status();
}

static void run_walreceiver(void);

/* All but the last go on while the standby's processes are stopped. */
static const Action actors[] = {send_batch,		poll_sender,	place_piece,
								finish_request, deliver_status, run_walreceiver};

#define EVERYONE lengthof(actors)
#define NOT_THE_STANDBY (EVERYONE - 1)

/*
 * Give the first "count" actors this many turns, or fewer if all must wait.
 * Some are made much slower than others, so that queues fill.
 */
static void
take_turns(size_t count, uint64 turns)
{
	uint64 slow = RandomBetween(0, (1 << count) - 1);
	uint64 waiting = 0;

	while (turns > 0 && waiting != (1 << count) - 1)
	{
		uint64 actor = RandomBetween(0, count - 1);
		uint64 activity = fabric.activity;

		if ((waiting >> actor & 1) || ((slow >> actor & 1) && RandomBetween(0, 15) > 0))
			continue;
		actors[actor]();
		if (fabric.activity == activity)
			waiting |= 1 << actor;
		else
		{
			waiting = 0;
			turns--;
		}
	}
}

static void
run_primary(void)
{
	take_turns(NOT_THE_STANDBY, RandomBetween(1, 20));
}

/* The adapter waits for no process, so it may act between any two of their steps. */
static void
run_beside_primary(Process process, Action action)
{
	if (RandomBetween(0, 2) == 0)
		Preempt((int) RandomBetween(1, 4), ADAPTER, run_primary);
	RunAs(process, action);
}

static void
run_walreceiver(void)
{
	if (fabric.links[NVWAL_LINK_RECEIVER].unread > 0 && RandomBetween(0, 11) == 0)
		run_beside_primary(DRAINER, drain_step);
	run_beside_primary(WRITER, receive_batch);
}

static void
offer(size_t length, size_t batch_size)
{
	stream.available = stream.sent + length;
	stream.batch_size = Min(batch_size, NVWAL_RDMA_MAX_BATCH);
}

static void
expect_acknowledged(XLogRecPtr position)
{
	if (stream.acknowledged != Max(position, stream.replayed))
		Violation("the stream has stalled at %X/%X, short of %X/%X",
				  LSN_FORMAT_ARGS(stream.acknowledged), LSN_FORMAT_ARGS(position));
}

/* Send this much WAL, and wait until everything has settled. */
void
StreamWAL(size_t length)
{
	offer(length, length);
	take_turns(EVERYONE, PG_UINT64_MAX);
	expect_acknowledged(stream.available);
	if (!sender->all_received(stream.sender) || NvwalRingDurable(ring) != stream.available)
		Violation("the standby has not been told of all the WAL");
}

/* Start on many small batches, and leave some on their way for the next event. */
void
Burst(void)
{
	if (stream.sender == NULL)
		return;
	offer((size_t) 12 * 256, 256);
	take_turns(EVERYONE, RandomBetween(10, 80));
}

/*
 * Stop the standby's processes, and send all that can be sent, in more batches
 * than there are records.  Direct write must use up the grant.
 */
void
Stall(void)
{
	if (stream.sender == NULL)
		return;
	offer(ring->capacity, TYPEALIGN(sizeof(uint64), ring->capacity / NVWAL_RECORD_SLOTS));
	take_turns(NOT_THE_STANDBY, PG_UINT64_MAX);
	if (!fabric.direct_write)
		return;
	expect_acknowledged(stream.sent);
	if (stream.sent != Min(stream.available, sender->limit(stream.sender)))
		Violation("the sender has stopped short of its grant");
	if (NvwalRingReceived(ring, NvwalRingTimeline(ring)) != stream.sent)
		Violation("a stalled standby does not know how much WAL it has");
}

/* This comes before the ring is rebased, and BeginStream() after. */
void
ConnectStream(bool direct_write)
{
	memset(&stream, 0, offsetof(Stream, heap));
	ResetFabric(RandomBetween(0, PG_UINT32_MAX));
	fabric.persist = PersistRemotely;
	Must(ConnectEnds(ring, direct_write, &stream.sender, &stream.receiver, &err), &err);
}

void
BeginStream(void)
{
	stream.sent = stream.available = NvwalRingDurable(ring);
	stream.replayed = RandomBetween(stream.sent, model.acknowledged);
	Must(!fabric.direct_write || NvwalRingAcceptRecords(ring, &err), &err);
	send_status();
}

/* Acknowledgements that were on their way still count. */
static void
forget_stream(void)
{
	while (take_reply() != NVWAL_POLL_FAILED)
		(void) sender->arm(stream.sender);
	stream.sender = NULL;
}

static void
close_receiver(void)
{
	receiver->close(stream.receiver);
}

/* Cut off a primary that is still writing.  Harmless if there is no stream. */
void
EndStream(void)
{
	if (stream.sender == NULL)
		return;
	Preempt((int) RandomBetween(1, 3), ADAPTER, run_primary);
	RunAs(WRITER, close_receiver);
	check_ring(NvwalRingDrained(ring));
	forget_stream();
	if (stream.acknowledged > Max(NvwalRingDurable(ring), stream.replayed))
		Violation("the receiver has stopped short of the WAL that was acknowledged");
}

void
StreamDies(void)
{
	if (stream.sender == NULL)
		return;
	NvwalLinkClose(&fabric.links[NVWAL_LINK_RECEIVER]);
	forget_stream();
}
