/*
 * server.c
 *	  Calls the ring code in the ways that core/server and walrecv do, and holds
 *	  it to the model.
 */
#include "postgres.h"

#include "core/ring/claim.h"
#include "core/ring/drain.h"
#include "core/ring/header.h"
#include "core/ring/marker.h"
#include "tap-tests/powercut/ring/machine.h"
#include "tap-tests/powercut/ring/model.h"
#include "tap-tests/powercut/ring/server.h"
#include "tap-tests/powercut/ring/stream.h"

#define MIN_CAPACITY (NVWAL_MIN_SIZE_MB * NVWAL_MB)

Server server;

static NvwalRing *const ring = &server.ring;
static NvwalError err;

void
Must(bool succeeded, const NvwalError *error)
{
	if (!succeeded)
		Violation("%s.  %s", error->message, error->detail);
}

static void
must(bool succeeded)
{
	Must(succeeded, &err);
}

static bool
is_standby(void)
{
	return server.role >= TCP_STANDBY;
}

static bool
uses_rdma(void)
{
	return server.role >= PERSISTING_STANDBY;
}

uint64
RandomBetween(uint64 low, uint64 high)
{
	return pg_prng_uint64_range(&server.random, low, high);
}

/* A random position in (start, end], on a word boundary as they both are. */
XLogRecPtr
SomewhereIn(XLogRecPtr start, XLogRecPtr end)
{
	return TYPEALIGN64(sizeof(uint64), RandomBetween(start + 1, end));
}

void
ResetServer(Role role, uint64 seed)
{
	server = (Server){.role = role, .capacity = MIN_CAPACITY + NVWAL_MB};
	pg_prng_seed(&server.random, seed);
}

void
Acknowledge(XLogRecPtr position)
{
	model.acknowledged = Max(model.acknowledged, position);
	if (is_standby() && position > server.stream_start)
		model.received = Max(model.received, position);
}

/* In a running server, anyone may act on a position as soon as it is published. */
static void
acknowledge(void)
{
	if (server.running && server.shared.timeline == TimelineAt(PG_UINT64_MAX))
		Acknowledge(server.shared.durable);
}

void
ServerDies(void)
{
	StreamDies();
	acknowledge();
	server = (Server){.role = server.role, .capacity = server.capacity, .random = server.random};
}

/* Without a marker, any PostgreSQL may open the directory and ignore the ring. */
static void
check_marker(void)
{
	if (FindFile(WAL_DIRECTORY "/" NVWAL_MARKER_FILE) == NULL)
		ReplayFiles();
	else if (model.shut_down)
		Violation("the marker is back after a clean shutdown");
}

static void
check_claim(const NvwalClaim *claim)
{
	const NvwalState *state = &server.shared.state;
	XLogRecPtr end = ReplayFiles();

	if (end < claim->recovered_to)
		Violation("the ring vouched for WAL up to %X/%X, but had it only up to %X/%X",
				  LSN_FORMAT_ARGS(claim->recovered_to), LSN_FORMAT_ARGS(end));
	if (state->high_water.position < model.received)
		Violation("the high-water mark has fallen from %X/%X to %X/%X",
				  LSN_FORMAT_ARGS(model.received), LSN_FORMAT_ARGS(state->high_water.position));
	if (state->capacity != server.capacity)
		Violation("the ring has not been resized");
	if (memcmp(state->token, model.token, NVWAL_TOKEN_SIZE) == 0)
		Violation("the token has not been renewed");
	memcpy(model.token, state->token, NVWAL_TOKEN_SIZE);
}

/* Claim the ring, which no crash may prevent, and check all that was promised. */
void
Recover(void)
{
	ControlFileData control = {
		.system_identifier = 1,
		.xlog_seg_size = SEGMENT_SIZE,
		.checkPoint = model.checkpoint,
		.checkPointCopy = {.redo = model.checkpoint,
						   .ThisTimeLineID = TimelineAt(model.checkpoint)},
	};
	NvwalClaim claim = {
		.data_directory = DATA_DIRECTORY,
		.control = &control,
		.system_identifier = control.system_identifier,
		.segments = &pg_wal,
		.ring_path = RING_PATH,
		.capacity = server.capacity,
	};

	check_marker();
	ring->shared = &server.shared;
	must(NvwalClaimRing(ring, &claim, &err));
	check_claim(&claim);
}

/* A stream starts at the beginning of a segment, and so repeats some WAL. */
static void
rebase(void)
{
	XLogRecPtr end = model.acknowledged;
	bool primary = !is_standby();

	if (uses_rdma())
		ConnectStream(server.role == DIRECT_WRITE_STANDBY);
	model.shut_down = false;
	server.inserted = server.stream_start = primary ? end : end - end % SEGMENT_SIZE;
	must(NvwalMarkDirectory(ring, &pg_wal, 0, &err) &&
		 NvwalRebase(ring, &pg_wal, TimelineAt(end), server.stream_start, primary, &err));
	server.running = true;
	if (uses_rdma())
		BeginStream();
}

/* It ends with a commit, which depends on every step before it being durable. */
void
Start(void)
{
	Recover();
	if (!is_standby())
		BeginEra(TimelineAt(model.acknowledged), model.acknowledged);
	RunAs(OTHER_WRITER, rebase);
	Commit();
}

void
Grow(void)
{
	server.capacity = MAX_CAPACITY;
	Start();
}

void
Shrink(void)
{
	server.capacity = MIN_CAPACITY;
	Start();
}

/* Give up a clean ring, so that the next start makes a new one over it. */
void
Discard(void)
{
	Recover();
	model.received = InvalidXLogRecPtr;
	must(NvwalRingDiscard(ring, &err));
	ServerDies();
}

static void
drain_step(void)
{
	must(NvwalDrainStep(ring, &pg_wal, &err));
}

static void
drain_all(void)
{
	while (NvwalRingDrained(ring) < NvwalRingDurable(ring))
		drain_step();
}

void
Drain(void)
{
	RunAs(DRAINER, drain_all);
}

/* Flush some of what was inserted; the rest lies beyond durable, half written. */
static void
flush_in_place(void)
{
	XLogRecPtr start = NvwalRingDurable(ring);
	XLogRecPtr end = start < server.inserted ? SomewhereIn(start, server.inserted) : start;

	must(NvwalRingFlushRange(ring, start, end, &err) && NvwalRingAdvance(ring, end, &err));
}

static void
insert_and_flush(XLogRecPtr end)
{
	while (server.inserted < end)
	{
		size_t span = NvwalSpan(ring->capacity, server.inserted, end);

		GenerateWAL(NvwalRingAddress(ring, server.inserted), server.inserted, span);
		server.inserted += span;
	}
	if (RandomBetween(0, 2) > 0)
		Preempt((int) RandomBetween(1, 4), OTHER_WRITER, flush_in_place);
	RunAs(WRITER, flush_in_place);
}

/* The staged path copies whole lines, the first of which holds durable WAL. */
static void
copy_in(void)
{
	static char buffer[MAX_CAPACITY];
	XLogRecPtr start = NvwalRingDurable(ring);
	XLogRecPtr end = server.inserted;

	if (is_standby())
	{
		GenerateWAL(buffer, start, end - start);
		must(NvwalRingAppend(ring, buffer, end - start, &err) == end - start);
		return;
	}
	start = TYPEALIGN_DOWN(NVWAL_CACHE_LINE, start);
	GenerateWAL(buffer, start, end - start);
	memset(buffer + (end - start), 0, TYPEALIGN64(NVWAL_CACHE_LINE, end) - end);
	must(NvwalRingCopyIn(ring, start, buffer, TYPEALIGN64(NVWAL_CACHE_LINE, end) - start, &err) &&
		 NvwalRingAdvance(ring, end, &err));
}

/* Write up to "most" bytes, at least "least" if there is room, beside the drainer. */
static void
write_wal(size_t least, size_t most)
{
	XLogRecPtr end;

	while (server.inserted == NvwalRingLimit(ring) &&
		   NvwalRingDrained(ring) < NvwalRingDurable(ring))
		RunAs(DRAINER, drain_step);
	end = SomewhereIn(server.inserted + least, server.inserted + most);
	end = Min(end, NvwalRingLimit(ring));

	if (RandomBetween(0, 3) == 0)
		Preempt((int) RandomBetween(1, 4), DRAINER, drain_step);
	if (server.role == DIRECT_PRIMARY)
		insert_and_flush(end);
	else
	{
		server.inserted = end;
		RunAs(WRITER, copy_in);
	}
	acknowledge();
}

void
Commit(void)
{
	if (uses_rdma())
		StreamWAL(SomewhereIn(0, 600));
	else
		write_wal(0, 600);
}

/* Use all the room there is, which wraps, and overwrites what was last drained. */
void
Fill(void)
{
	if (uses_rdma())
		StreamWAL(SomewhereIn(ring->capacity, ring->capacity + XLOG_BLCKSZ));
	else
		write_wal(MAX_CAPACITY, 2 * MAX_CAPACITY);
}

void
Checkpoint(void)
{
	Drain();
	model.checkpoint = Max(model.checkpoint, NvwalRingDrained(ring) - sizeof(uint64));
	RecycleSegments();
}

void
ShutDown(void)
{
	EndStream();
	must(NvwalReleaseRing(ring, &pg_wal, &err));
	model.shut_down = true;
	ServerDies();
}

void
Reconnect(void)
{
	if (!is_standby())
		return;
	EndStream();
	acknowledge();
	RunAs(WRITER, rebase);
}

/* The ring keeps the records of one stream while the next does without. */
void
SwitchMethod(void)
{
	if (!uses_rdma())
		return;
	server.role = server.role == PERSISTING_STANDBY ? DIRECT_WRITE_STANDBY : PERSISTING_STANDBY;
	Reconnect();
}

void
FollowTimeline(void)
{
	if (!is_standby())
		return;
	EndStream();
	Drain();
	BeginEra(TimelineAt(PG_UINT64_MAX) + 1, ReplayFiles());
	RunAs(WRITER, rebase);
}

void
Promote(void)
{
	TimeLineID timeline = TimelineAt(PG_UINT64_MAX) + 1;

	if (!is_standby())
		return;
	EndStream();
	Drain();
	must(NvwalRingDeactivate(ring, &err));

	server.role = RandomBetween(0, 1) ? DIRECT_PRIMARY : STAGED_PRIMARY;
	BeginEra(timeline, ReplayFiles());
	InstallSegment(timeline, model.acknowledged);
	RunAs(OTHER_WRITER, rebase);
}
