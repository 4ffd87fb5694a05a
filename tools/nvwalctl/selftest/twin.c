/*
 * twin.c
 *	  The end that keeps its power: it sends commits, times them, and keeps the ledger.
 *
 * One commit is in flight at a time, so all but the last one sent are known to be
 * acknowledged.  The newest are those that a power cut would take.
 */
#include "postgres_fe.h"

#include <sys/socket.h>
#include <unistd.h>

#include "common/logging.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/selftest/selftest.h"

#define SECOND ((uint64) 1000 * 1000 * 1000)
#define MAX_TIMED 100000
#define TIMED_NS SECOND

/* Commits of each kind before the operator is asked to cut the power */
#define CUT_COMMITS 1000

/* A machine that has lost its power answers nothing for longer than this. */
#define HANG_UP_NS (2 * SECOND)

typedef struct Twin
{
	Wire wire;
	NvwalRdmaOptions options;
	const NvwalSenderOps *ops;
	NvwalSender *sender;
	uint64 seed;
	XLogRecPtr acknowledged[2]; /* over TCP, and over RDMA */
} Twin;

static bool
has_news(void *twin)
{
	return ((Twin *) twin)->ops->has_news(((Twin *) twin)->sender);
}

static bool
arm(void *twin)
{
	return ((Twin *) twin)->ops->arm(((Twin *) twin)->sender);
}

/* Take one status update, or wait a while for one. */
static bool
hear_status(Twin *twin, NvwalError *err)
{
	NvwalReply reply;
	NvwalPoll result = twin->ops->poll(twin->sender, &reply, err);

	if (result == NVWAL_POLL_GOT)
		twin->acknowledged[1] = reply.flush;
	if (result != NVWAL_POLL_NOTHING)
		return result == NVWAL_POLL_GOT;
	return AwaitNews(twin->ops->fd(twin->sender), has_news, arm, twin, -1, err);
}

static bool
commit_over_rdma(Twin *twin, size_t length, NvwalError *err)
{
	NvwalBatch batch = {.start = twin->acknowledged[1], .end = twin->acknowledged[1] + length};
	char *buffer;

	while (twin->ops->limit(twin->sender) < batch.end)
	{
		if (!hear_status(twin, err))
			return false;
	}
	buffer = twin->ops->buffer(twin->sender);
	FillPattern(buffer, twin->seed, batch.start, length);
	if (!twin->ops->send(twin->sender, &batch, buffer, err))
		return false;
	while (twin->acknowledged[1] < batch.end)
	{
		if (!hear_status(twin, err))
			return false;
	}
	return true;
}

static bool
commit_over_tcp(Twin *twin, size_t length, NvwalError *err)
{
	static char buffer[NVWAL_RDMA_MAX_BATCH];
	XLogRecPtr end = twin->acknowledged[0] + length;
	Note answer;

	FillPattern(buffer, twin->seed, twin->acknowledged[0], length);
	if (!Put(&twin->wire, (Note){.type = NOTE_BATCH, .value = end}, buffer, length, err) ||
		!Get(&twin->wire, &answer, sizeof(answer), err))
		return false;
	if (answer.type != NOTE_ACK || answer.value != end)
		return OutOfTurn(err);
	twin->acknowledged[0] = end;
	return true;
}

static bool
commit(Twin *twin, Way way, size_t length, NvwalError *err)
{
	if (way == WAY_TCP)
		return commit_over_tcp(twin, length, err);
	return twin->sender != NULL ? commit_over_rdma(twin, length, err) : OutOfTurn(err);
}

/* Any number of words up to "most", by the position and the run */
static size_t
odd_length(const Twin *twin, Way way, size_t most)
{
	uint64 word;

	FillPattern((char *) &word, ~twin->seed, twin->acknowledged[way != WAY_TCP], sizeof(word));
	return (1 + word % (most / sizeof(word))) * sizeof(word);
}

static bool
put_outcome(const Twin *twin, Outcome *outcome, const NvwalError *failure, NvwalError *err)
{
	if (failure != NULL)
		snprintf(outcome->failure, sizeof(outcome->failure), "on the twin: %s", failure->message);
	return Put(&twin->wire, (Note){.type = NOTE_END}, outcome, sizeof(*outcome), err);
}

static void
close_rdma(Twin *twin)
{
	if (twin->sender != NULL)
		twin->ops->close(twin->sender);
	twin->sender = NULL;
}

static bool
connect_rdma(Twin *twin, Way way, NvwalError *err)
{
	NvwalError failure;
	const NvwalRdmaListenerOps *module = NvwalLoadRdmaModule("NvwalRdmaListenerTable", &failure);
	NvwalRdmaOffer offer = {.version = NVWAL_RDMA_VERSION};
	int dropped;

	close_rdma(twin);
	if (module != NULL)
		twin->sender = module->listen(twin->wire.address, NVWAL_TRIAL_FIRST_PORT,
									  NVWAL_TRIAL_LAST_PORT, twin->options, &offer, &failure);
	if (module == NULL || twin->sender == NULL)
		return put_outcome(twin, &(Outcome){0}, &failure, err);
	twin->ops = module->sender_ops;
	MaskOffer(&twin->wire, way, &offer);
	if (!Put(&twin->wire, (Note){.type = NOTE_OFFER}, &offer, sizeof(offer), err))
		return false;
	if (module->accept(twin->sender, MethodOf(way), NvwalSetupSleep, &dropped, &failure))
		return put_outcome(twin, &(Outcome){0}, NULL, err);
	close_rdma(twin);
	return put_outcome(twin, &(Outcome){0}, &failure, err);
}

/* Time small commits, and then send batches of all sizes until the ring has wrapped. */
static bool
send_all_kinds(Twin *twin, Way way, Outcome *outcome, NvwalError *err)
{
	static uint64 times[MAX_TIMED];
	uint64 began = Nanoseconds();
	size_t count = 0;

	for (uint64 before = began; count < MAX_TIMED && before - began < TIMED_NS; count++)
	{
		if (!commit(twin, way, COMMIT_SIZE, err))
			return false;
		times[count] = Nanoseconds() - before;
		before += times[count];
	}
	outcome->timing = Summarize(times, count);

	outcome->end = twin->acknowledged[way != WAY_TCP] + LANE_CAPACITY;
	while (twin->acknowledged[way != WAY_TCP] < outcome->end)
	{
		if (!commit(twin, way, odd_length(twin, way, NVWAL_RDMA_MAX_BATCH), err))
			return false;
	}
	outcome->end = twin->acknowledged[way != WAY_TCP];

	/* With direct write, the other CPU may not have heard of the last batches yet. */
	while (way != WAY_TCP && !twin->ops->all_received(twin->sender))
	{
		if (!hear_status(twin, err))
			return false;
	}
	return true;
}

static bool
measure(Twin *twin, Way way, NvwalError *err)
{
	Outcome outcome = {0};
	NvwalError failure;

	return put_outcome(twin, &outcome,
					   send_all_kinds(twin, way, &outcome, &failure) ? NULL : &failure, err);
}

/* Commit by both ways in turn until the other machine stops answering, which "err" tells of. */
static void
keep_ledger(Twin *twin, Ledger *ledger, NvwalError *err)
{
	uint64 last_answer = Nanoseconds();
	uint64 rounds = 0;
	char byte;

	pg_log_info("sending commits until the other machine loses its power");
	while (
		commit(twin, WAY_TCP, odd_length(twin, WAY_TCP, XLOG_BLCKSZ), err) &&
		(!ledger->direct_write ||
		 commit(twin, WAY_DIRECT_WRITE, odd_length(twin, WAY_DIRECT_WRITE, XLOG_BLCKSZ), err)) &&
		(++rounds != CUT_COMMITS || Put(&twin->wire, (Note){.type = NOTE_UNDERWAY}, NULL, 0, err)))
		last_answer = Nanoseconds();

	/* RDMA may be the first to fail, so give the socket the rest of that time. */
	while (!ledger->hung_up && Nanoseconds() - last_answer < HANG_UP_NS)
	{
		ledger->hung_up = recv(twin->wire.fd, &byte, 1, MSG_DONTWAIT) >= 0 || errno != EAGAIN;
		pg_usleep(10000L);
	}
	ledger->seed = rounds >= CUT_COMMITS ? twin->seed : 0;
	memcpy(ledger->acknowledged, twin->acknowledged, sizeof(ledger->acknowledged));
	if (ledger->seed != 0)
		NvwalHint(err, "Leave this running, and run the same command there again once it is back.");
}

/* Returns true if the other machine has said that it is done. */
static bool
serve(Twin *twin, Ledger *ledger, NvwalError *err)
{
	Note note;
	bool going = Put(&twin->wire, (Note){.type = NOTE_CUT}, ledger, sizeof(*ledger), err);

	while (going && Get(&twin->wire, &note, sizeof(note), err))
	{
		twin->seed = note.value;
		twin->acknowledged[0] = twin->acknowledged[1] = 0;
		if (note.type == NOTE_DONE)
			return true;
		if (note.type == NOTE_CONNECT)
			going = connect_rdma(twin, note.way, err);
		else if (note.type == NOTE_MEASURE)
			going = measure(twin, note.way, err);
		else if (note.type != NOTE_CUT)
			going = OutOfTurn(err);
		else
		{
			if (Get(&twin->wire, ledger, sizeof(*ledger), err))
				keep_ledger(twin, ledger, err);
			going = false;
		}
	}
	return false;
}

/* Serve one test to its end.  A power cut's has two connections. */
int
RunTwin(const Arguments *arguments)
{
	const char *secret = ReadSecret(arguments->secret_file);
	int listener = ListenOn(arguments->listen, arguments->port);
	Ledger ledger = {0};
	bool done = false;

	while (!done)
	{
		Twin twin = {.options = arguments->rdma_options};
		NvwalError err;

		pg_log_info("waiting on port %d of \"%s\"", arguments->port, arguments->listen);
		done = AcceptWire(&twin.wire, listener, secret, &err) && serve(&twin, &ledger, &err);
		if (!done)
			pg_log_info("%s", err.message);
		if (!done && err.hint[0] != '\0')
			pg_log_info_hint("%s", err.hint);
		close_rdma(&twin);
		close(twin.wire.fd);
	}
	Say("The test has ended.  The other machine has the report.");
	return NVWALCTL_OK;
}
