/*
 * walsender.c
 *	  Putting RDMA under a physical walsender.
 *
 * Two replication commands set up a connection, which then serves the next
 * START_REPLICATION and no other.  WAL and the standby's status updates go over
 * it; keepalives, feedback and the end of a timeline stay on the socket.
 */
#include "postgres.h"

#include "access/tupdesc.h"
#include "catalog/pg_type_d.h"
#include "core/server/connections.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "executor/executor.h"
#include "libpq/libpq.h"
#include "libpq/protocol.h"
#include "miscadmin.h"
#include "rdma/server/host.h"
#include "rdma/server/wire.h"
#include "replication/walsender.h"
#include "storage/ipc.h"
#include "tcop/dest.h"
#include "utils/builtins.h"
#include "utils/timeout.h"

/* From an offer to its stream.  wal_sender_timeout does not cover that time. */
#define START_TIMEOUT_MS 60000

typedef enum SenderState
{
	SENDER_TCP,
	SENDER_OFFERED,
	SENDER_CONNECTED,
	SENDER_STREAMING,
} SenderState;

static SenderState state = SENDER_TCP;
static const NvwalRdmaSenderOps *ops;
static NvwalRdmaSender *sender; /* unless SENDER_TCP */
static int version;				/* of the protocol, unless SENDER_TCP */
static WaitEventSet *wait_set;	/* if SENDER_STREAMING */
static bool waiting;			/* only a reply can let the stream go on */

static TimeoutId start_timeout = MAX_TIMEOUTS; /* until it is registered */

/* Runs in a signal handler.  The next check for interrupts ends the process. */
static void
give_up_on_standby(void)
{
	ClientConnectionLost = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

/* A standby that dies after the offer must not keep its port and its secret. */
static void
await_start(void)
{
	if (start_timeout == MAX_TIMEOUTS)
		start_timeout = RegisterTimeout(USER_TIMEOUT, give_up_on_standby);
	enable_timeout_after(start_timeout, START_TIMEOUT_MS);
}

static void
disconnect(void)
{
	if (state != SENDER_TCP)
		disable_timeout(start_timeout, false);
	if (wait_set != NULL)
		FreeWaitEventSet(wait_set);
	if (sender != NULL)
		ops->close(sender);
	wait_set = NULL;
	sender = NULL;
	waiting = false;
	state = SENDER_TCP;
}

static void
send_offer(const NvwalRdmaOffer *offer)
{
	static const char *const names[] = {"version", "address", "port", "secret"};
	char secret[2 + 2 * NVWAL_RDMA_SECRET_SIZE + 1] = "\\x";
	const char *texts[] = {psprintf("%d", offer->version), nvwal_rdma_listen,
						   psprintf("%d", offer->port), secret};
	TupleDesc description = CreateTemplateTupleDesc(lengthof(names));
	Datum values[lengthof(names)];
	bool nulls[lengthof(names)] = {0};
	TupOutputState *output;

	hex_encode((const char *) offer->secret, sizeof(offer->secret), secret + 2);
	for (size_t i = 0; i < lengthof(names); i++)
	{
		TupleDescInitBuiltinEntry(description, (AttrNumber) (i + 1), names[i], TEXTOID, -1, 0);
		values[i] = CStringGetTextDatum(texts[i]);
	}
	output =
		begin_tup_output_tupdesc(CreateDestReceiver(DestRemoteSimple), description, &TTSOpsVirtual);
	do_tup_output(output, values, nulls);
	end_tup_output(output);
	explicit_bzero(secret, sizeof(secret));
}

/* "argument" is the newest protocol version that the standby speaks. */
static void
offer_rdma(const char *argument)
{
	NvwalRdmaOffer offer;
	NvwalError err;
	int first_port;
	int last_port;

	disconnect();
	version = Min(atoi(argument), NVWAL_RDMA_VERSION);
	if (version < 1)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("%s needs a protocol version of at least 1", NVWAL_RDMA_OFFER_COMMAND));
	if (nvwal_rdma_listen[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("nvwal_rdma_listen is not set"),
				errhint("Set it, on the sending server, to that server's address on the RDMA "
						"network, and restart."));

	NvwalParsePorts(nvwal_rdma_ports, &first_port, &last_port);
	ops = NvwalLoadRdmaModule("NvwalRdmaSenderTable", &err);
	if (ops == NULL ||
		(sender = ops->listen(nvwal_rdma_listen, first_port, last_port, &offer, &err)) == NULL)
		NvwalThrow(&err);
	await_start();
	state = SENDER_OFFERED;
	offer.version = version;
	send_offer(&offer);
	explicit_bzero(&offer, sizeof(offer));
}

static void
accept_rdma(const char *argument)
{
	bool direct_write = argument[0] != '\0';
	NvwalError err;
	int dropped;

	if (state != SENDER_OFFERED)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("%s must follow %s", NVWAL_RDMA_ACCEPT_COMMAND, NVWAL_RDMA_OFFER_COMMAND));
	if (direct_write &&
		(version < NVWAL_RDMA_DIRECT_WRITE_VERSION ||
		 strcmp(argument, NVWAL_RDMA_DIRECT_WRITE_OPTION) != 0))
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("%s has no option \"%s\" in version %d of the protocol",
					   NVWAL_RDMA_ACCEPT_COMMAND, argument + 1, version));

	if (!ops->accept(sender, direct_write, NvwalRdmaSleep, &dropped, &err))
		NvwalThrow(&err);
	if (dropped > 0)
		ereport(LOG,
				errmsg_plural("dropped %d RDMA connection that did not prove the secret",
							  "dropped %d RDMA connections that did not prove the secret", dropped,
							  dropped));
	state = SENDER_CONNECTED;
}

static bool
run_if(const char *command, const char *name, void (*run)(const char *argument))
{
	size_t length = strlen(name);

	if (strncmp(command, name, length) != 0 || (command[length] != '\0' && command[length] != ' '))
		return false;
	ereport(log_replication_commands ? LOG : DEBUG1,
			errmsg("received replication command: %s", command));
	run(command + length);
	EndReplicationCommand(name);
	return true;
}

/* Run a replication command if it is one of ours. */
bool
NvwalSenderCommand(const char *command)
{
	return run_if(command, NVWAL_RDMA_OFFER_COMMAND, offer_rdma) ||
		run_if(command, NVWAL_RDMA_ACCEPT_COMMAND, accept_rdma);
}

/* A physical stream begins. */
void
NvwalSenderStart(void)
{
	NvwalRdmaStats stats;

	if (state != SENDER_CONNECTED)
	{
		disconnect();
		NvwalConnectionBegin(NULL, "");
		return;
	}

	disable_timeout(start_timeout, false);

	/* FeBeWaitSet has no room for another event.  The socket must be first. */
	wait_set = CreateWaitEventSet(NULL, 4);
	AddWaitEventToSet(wait_set, WL_SOCKET_READABLE, MyProcPort->sock, NULL, NULL);
	AddWaitEventToSet(wait_set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	AddWaitEventToSet(wait_set, WL_POSTMASTER_DEATH, PGINVALID_SOCKET, NULL, NULL);
	AddWaitEventToSet(wait_set, WL_SOCKET_READABLE, ops->fd(sender), NULL, NULL);
	state = SENDER_STREAMING;
	stats = ops->stats(sender);
	NvwalConnectionBegin(&stats, "");
}

/* START_REPLICATION has ended, or any command has failed. */
void
NvwalSenderStop(void)
{
	disconnect();
	NvwalConnectionEnd();
}

/*
 * Check a message from the socket.  Returns whether it shows that the stream is
 * alive, which beside an RDMA connection it does not.
 */
bool
NvwalSenderCheckMessage(const StringInfoData *message)
{
	if (state != SENDER_STREAMING)
		return true;

	/* It could overtake a newer one, or take an acknowledgement back. */
	if (message->data[0] == NVWAL_REPLY_MESSAGE)
		ereport(FATAL, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("received a status update over TCP on a stream that uses RDMA"));
	return false;
}

WaitEventSet *
NvwalSenderWaitSet(void)
{
	return wait_set != NULL ? wait_set : FeBeWaitSet;
}

/* As for a broken socket: there is nobody left to tell. */
pg_noreturn static void
connection_lost(const NvwalError *err)
{
	NvwalReport(COMMERROR, err);
	proc_exit(0);
}

/* If a status update has come over RDMA, put it in "message". */
bool
NvwalSenderNextReply(StringInfo message)
{
	NvwalRdmaReply reply;
	NvwalRdmaResult result;
	NvwalError err;

	if (state != SENDER_STREAMING)
		return false;

	/* Polling may free a slot, or use up the news that would have woken us. */
	waiting = false;
	result = ops->poll(sender, &reply, &err);
	if (result == NVWAL_RDMA_FAILED)
		connection_lost(&err);
	NvwalConnectionUpdate(ops->stats(sender));
	if (result == NVWAL_RDMA_NOTHING)
		return false;

	NvwalFormatReply(&reply, message);
	return true;
}

/*
 * Must the walsender wait for a reply before its next step?  It needs room for
 * any WAL that is available.  And the end of a timeline goes by the socket,
 * where it could overtake the last batches.
 */
bool
NvwalSenderMustWait(XLogRecPtr sent, XLogRecPtr available, bool timeline_ends)
{
	if (state != SENDER_STREAMING)
		return false;
	if (sent < available)
		waiting = ops->limit(sender) <= sent;
	else
		waiting = timeline_ends && !ops->all_received(sender);
	return waiting;
}

bool
NvwalSenderIsWaiting(void)
{
	return waiting;
}

/* The next message must end at or below this position. */
XLogRecPtr
NvwalSenderLimit(void)
{
	return state == SENDER_STREAMING ? ops->limit(sender) : PG_UINT64_MAX;
}

/* Send an XLogData message by whichever transport is in use. */
void
NvwalSenderPut(const StringInfoData *message)
{
	if (state == SENDER_STREAMING)
	{
		NvwalRdmaBatch batch = NvwalParseWAL(message->data, message->len);
		NvwalError err;

		if (!ops->send(sender, &batch, message->data + NVWAL_WAL_HEADER_SIZE, &err))
			connection_lost(&err);
		NvwalConnectionUpdate(ops->stats(sender));
	}
	else
	{
		pq_putmessage_noblock(PqMsg_CopyData, message->data, message->len);
		NvwalConnectionCountTcp(message->len - NVWAL_WAL_HEADER_SIZE);
	}
}
