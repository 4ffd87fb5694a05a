/*
 * streams.c
 *	  The machine under test receives its twin's commits, over TCP and RDMA.
 */
#include "postgres_fe.h"

#include "common/logging.h"
#include "core/transport/pace.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/selftest/selftest.h"

static const char *const way_names[] = {"tcp", "standby_persists", "direct_write"};

static const NvwalReceiverOps *ops;

static bool
get_outcome(const Streams *streams, Note note, Outcome *outcome, NvwalError *err)
{
	if (note.type != NOTE_END)
		return OutOfTurn(err);
	if (!Get(&streams->wire, outcome, sizeof(*outcome), err))
		return false;
	return outcome->failure[0] == '\0' ||
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "%.*s", (int) sizeof(outcome->failure),
				  outcome->failure);
}

static bool
acknowledge(const Streams *streams, NvwalError *err)
{
	XLogRecPtr durable = NvwalRingDurable(streams->rdma);

	return ops->reply(streams->receiver, &(NvwalReply){.write = durable, .flush = durable}, err);
}

static void
close_rdma(Streams *streams)
{
	if (streams->receiver != NULL)
		ops->close(streams->receiver);
	streams->receiver = NULL;
}

Attempt
ConnectRdma(Streams *streams, const NvwalRing *whole, Way way, NvwalError *err)
{
	const NvwalRdmaProbeOps *module = NvwalLoadRdmaModule("NvwalRdmaProbeTable", err);
	const Wire *wire = &streams->wire;
	NvwalReceiverHost host = {.rdma = streams->options, .tcp_remedy = "use TCP"};
	NvwalRdmaOffer offer;
	NvwalError theirs;
	Outcome outcome;
	Note note;
	bool joined;

	if (module == NULL || (ops = NvwalLoadRdmaModule("NvwalRdmaReceiverTable", err)) == NULL)
		return ATTEMPT_IMPOSSIBLE;
	host.ring = streams->rdma = EmptyLane(&streams->lanes[1], whole, way, streams->seed);
	streams->receiver = module->prepare(&host, wire->address, MethodOf(way), err);
	if (streams->receiver == NULL)
		return ATTEMPT_IMPOSSIBLE;

	if (!Put(wire, (Note){NOTE_CONNECT, way}, NULL, 0, err) ||
		!Get(wire, &note, sizeof(note), err) ||
		(note.type == NOTE_OFFER && !Get(wire, &offer, sizeof(offer), err)))
		Fail(err);
	if (note.type != NOTE_OFFER)
	{
		get_outcome(streams, note, &outcome, err);
		close_rdma(streams);
		return ATTEMPT_IMPOSSIBLE;
	}
	MaskOffer(wire, way, &offer);
	joined = module->join(streams->receiver, wire->address, &offer, NvwalSetupSleep, err);
	if (!Get(wire, &note, sizeof(note), &theirs))
		Fail(&theirs);

	/* The first status update has the first grant. */
	if (get_outcome(streams, note, &outcome, joined ? err : &theirs) && joined &&
		acknowledge(streams, err))
		return ATTEMPT_WORKED;
	close_rdma(streams);
	return ATTEMPT_FAILED;
}

/* Give the room back, as a drain would. */
static void
release(Streams *streams, const NvwalRing *ring)
{
	XLogRecPtr start = NvwalRingDrained(ring);
	XLogRecPtr end = NvwalRingDurable(ring);

	if (streams->verify)
	{
		streams->wrong += CountWrongBytes(ring, streams->seed, start, end);
		streams->verified += end - start;
	}
	ring->shared->drained = end;
}

static bool
take_tcp_batch(Streams *streams, XLogRecPtr end, NvwalError *err)
{
	static char buffer[NVWAL_RDMA_MAX_BATCH];
	size_t length = end - NvwalRingDurable(streams->tcp);

	if (length > sizeof(buffer) || length % sizeof(uint64) != 0)
		return OutOfTurn(err);
	if (!Get(&streams->wire, buffer, length, err) ||
		NvwalRingAppend(streams->tcp, buffer, length, err) < 0 ||
		!Put(&streams->wire, (Note){.type = NOTE_ACK, .value = end}, NULL, 0, err))
		return false;
	release(streams, streams->tcp);
	return true;
}

static bool
has_news(void *receiver)
{
	return ops->has_news(receiver);
}

static bool
arm(void *receiver)
{
	return ops->arm(receiver);
}

/* Take batches over RDMA until the socket has something. */
static bool
take_rdma_batches(Streams *streams, NvwalError *err)
{
	for (;;)
	{
		NvwalBatch batch;
		NvwalPoll result = ops->poll(streams->receiver, &batch, err);

		if (result == NVWAL_POLL_FAILED || (result == NVWAL_POLL_GOT && !acknowledge(streams, err)))
			return false;
		if (result == NVWAL_POLL_GOT)
			release(streams, streams->rdma);
		else if (NvwalIsReadable(streams->wire.fd))
			return true;
		else if (!AwaitNews(ops->fd(streams->receiver), has_news, arm, streams->receiver,
							streams->wire.fd, err))
			return false;
	}
}

/* Acknowledge commits, until the twin says something else. */
bool
Receive(Streams *streams, Note *note, NvwalError *err)
{
	while ((streams->receiver == NULL || take_rdma_batches(streams, err)) &&
		   Get(&streams->wire, note, sizeof(*note), err))
	{
		if (note->type != NOTE_BATCH)
			return true;
		if (!take_tcp_batch(streams, note->value, err))
			break;
	}
	return false;
}

static Attempt
measure(Streams *streams, const NvwalRing *whole, Way way, Timing *timing, NvwalError *err)
{
	Attempt attempt = way == WAY_TCP ? ATTEMPT_WORKED : ConnectRdma(streams, whole, way, err);
	Outcome outcome = {0};
	Note note;

	streams->verified = streams->wrong = 0;
	if (attempt != ATTEMPT_WORKED)
		return attempt;
	if (!Put(&streams->wire, (Note){NOTE_MEASURE, way, streams->seed}, NULL, 0, err) ||
		!Receive(streams, &note, err))
	{
		/* The twin is still in mid-stream, so nothing more can be tried. */
		NvwalDetail(err, "This was while measuring %s.", way_names[way]);
		NvwalHint(err, "Check the network between the two machines, and run this again.");
		Fail(err);
	}
	close_rdma(streams);
	if (!get_outcome(streams, note, &outcome, err))
		return ATTEMPT_FAILED;
	*timing = outcome.timing;
	if (streams->wrong == 0 && streams->verified == outcome.end)
		return ATTEMPT_WORKED;
	NvwalFail(err, NVWAL_ERROR_DAMAGED,
			  UINT64_FORMAT " of " UINT64_FORMAT " bytes did not arrive intact",
			  streams->wrong + outcome.end - streams->verified, outcome.end);
	return ATTEMPT_FAILED;
}

/* Returns whether all went well. */
bool
MeasureRoundTrips(Streams *streams, const NvwalRing *whole, bool need_rdma)
{
	static const char *const results[] = {"passed", "skipped", "failed"};
	bool passed = true;

	streams->verify = true;
	streams->tcp = EmptyLane(&streams->lanes[0], whole, WAY_TCP, streams->seed);
	Say("A commit of %zu bytes from %s, until it is acknowledged, in microseconds", COMMIT_SIZE,
		streams->wire.address);
	OutputList("round_trips");
	for (Way way = WAY_TCP; way <= WAY_DIRECT_WRITE; way++)
	{
		Timing timing = {0};
		NvwalError err;
		Attempt attempt;

		pg_log_info("measuring %s", way_names[way]);
		attempt = measure(streams, whole, way, &timing, &err);
		if (attempt == ATTEMPT_IMPOSSIBLE && need_rdma)
			attempt = ATTEMPT_FAILED;
		passed &= attempt != ATTEMPT_FAILED;

		OutputObject(NULL);
		OutputText("method", way_names[way]);
		OutputText("result", results[attempt]);
		OutputText("reason", attempt != ATTEMPT_WORKED ? err.message : NULL);
		OutputNumber("commits", timing.count);
		OutputNumber("median_ns", timing.median);
		OutputNumber("p99_ns", timing.p99);
		OutputNumber("bytes_verified", streams->verified);
		OutputClose();
		if (attempt == ATTEMPT_WORKED)
			Say("  %-17s median %.1f, p99 %.1f; all " UINT64_FORMAT " bytes arrived intact",
				way_names[way], timing.median / 1e3, timing.p99 / 1e3, streams->verified);
		else
			Say("  %-17s %s: %s", way_names[way], results[attempt], err.message);
	}
	OutputClose();
	return passed;
}
