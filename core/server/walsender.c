/*
 * walsender.c
 *	  What a physical walsender's loop asks of its transport.
 *
 * A stream goes over TCP, unless replication commands have set up a channel for
 * it.  A channel serves the next START_REPLICATION and no other.  The loop sleeps
 * in one place, WalSndWait(), on NvwalSenderWaitSet() and after NvwalSenderArm().
 */
#include "postgres.h"

#include "core/server/connections.h"
#include "core/server/server.h"
#include "libpq/libpq.h"
#include "miscadmin.h"
#include "replication/walsender_private.h"
#include "storage/ipc.h"
#include "utils/timeout.h"
#include "utils/wait_event.h"

/* From an offer to its stream.  wal_sender_timeout does not cover that time. */
#define START_TIMEOUT_MS 60000

typedef enum ChannelState
{
	CHANNEL_NONE,
	CHANNEL_OFFERED,
	CHANNEL_ACCEPTED,
	CHANNEL_STREAMING,
} ChannelState;

static ChannelState channel = CHANNEL_NONE;
static const NvwalSenderOps *ops = &NvwalTcpSenderTable;
static NvwalSender *sender;
static WaitEventSet *wait_set; /* if CHANNEL_STREAMING */
static bool waiting;		   /* only a reply can let the stream go on */
static bool is_peer;		   /* see exposure.c */

static TimeoutId start_timeout = MAX_TIMEOUTS; /* until it is registered */

/* Runs in a signal handler.  The next check for interrupts ends the process. */
static void
give_up_on_standby(void)
{
	ClientConnectionLost = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

/*
 * Take over a channel that the standby has yet to accept.  One that dies now must
 * not keep the channel's port and secret, hence the time limit.
 */
void
NvwalSenderOffer(const NvwalSenderOps *offered_ops, NvwalSender *offered)
{
	Assert(channel == CHANNEL_NONE && offered_ops->own_channel);
	if (start_timeout == MAX_TIMEOUTS)
		start_timeout = RegisterTimeout(USER_TIMEOUT, give_up_on_standby);
	enable_timeout_after(start_timeout, START_TIMEOUT_MS);
	ops = offered_ops;
	sender = offered;
	channel = CHANNEL_OFFERED;
}

/* The channel of that transport which is on offer, or NULL */
NvwalSender *
NvwalSenderOffered(NvwalTransport transport)
{
	return channel == CHANNEL_OFFERED && ops->transport == transport ? sender : NULL;
}

void
NvwalSenderAccepted(void)
{
	channel = CHANNEL_ACCEPTED;
}

/* A memory ring's peers are the standbys that commits may wait for. */
static void
hear_peer(void)
{
	if (!NvwalMemory || MyWalSnd->sync_standby_priority == 0)
		return;
	NvwalHeardFromPeer();
	is_peer = true;
}

static void
lose_peer(int code, Datum arg)
{
	if (is_peer)
		NvwalPeerLost();
	is_peer = false;
}

bool
NvwalSenderMustPing(void)
{
	return is_peer && NvwalPingIsDue();
}

/* START_REPLICATION has ended, any command has failed, or a new offer is due. */
void
NvwalSenderStop(void)
{
	if (wait_set != NULL)
		FreeWaitEventSet(wait_set);
	if (channel != CHANNEL_NONE)
	{
		disable_timeout(start_timeout, false);
		ops->close(sender);
	}
	channel = CHANNEL_NONE;
	ops = &NvwalTcpSenderTable;
	sender = NULL;
	wait_set = NULL;
	waiting = false;
	NvwalConnectionEnd();
	lose_peer(0, 0);
}

/* A physical stream begins. */
void
NvwalSenderStart(void)
{
	static bool has_streamed;
	NvwalStreamStats stats = {0};

	if (!has_streamed)
		before_shmem_exit(lose_peer, 0);
	has_streamed = true;

	if (channel == CHANNEL_ACCEPTED)
	{
		disable_timeout(start_timeout, false);

		/* FeBeWaitSet has no room for another event.  The socket must be first. */
		wait_set = CreateWaitEventSet(NULL, 4);
		AddWaitEventToSet(wait_set, WL_SOCKET_READABLE, MyProcPort->sock, NULL, NULL);
		AddWaitEventToSet(wait_set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
		AddWaitEventToSet(wait_set, WL_POSTMASTER_DEATH, PGINVALID_SOCKET, NULL, NULL);
		AddWaitEventToSet(wait_set, WL_SOCKET_READABLE, ops->fd(sender), NULL, NULL);
		channel = CHANNEL_STREAMING;
		stats = ops->stats(sender);
	}
	else
		NvwalSenderStop();
	NvwalConnectionBegin(ops->transport, stats, "");
}

typedef struct Awaited
{
	XLogRecPtr sent;
	bool (*wal_has_come)(uint32 wait_event, XLogRecPtr sent);
} Awaited;

static bool
has_news(void *argument)
{
	const Awaited *awaited = argument;

	return MyLatch->is_set || awaited->wal_has_come(WAIT_EVENT_WAL_SENDER_MAIN, awaited->sent) ||
		(channel == CHANNEL_STREAMING ? ops->has_news(sender) : NvwalIsReadable(MyProcPort->sock));
}

/*
 * All WAL has been sent.  Returns true if the loop is to go round again without a
 * sleep.  Commits may wait for a synchronous standby, so its sender polls.  Any
 * other lets WAL gather while the stream is busy, as does a memory ring's while none do.
 */
bool
NvwalSenderLinger(XLogRecPtr sent, bool (*wal_has_come)(uint32, XLogRecPtr))
{
	static NvwalPace for_reply;
	static NvwalPace for_wal;
	static XLogRecPtr last_sent;
	Awaited awaited = {sent, wal_has_come};

	/* What a memory ring holds back is as good as come, and each commit would wake us. */
	bool has_sent = sent != last_sent || (NvwalMemory && NvwalRingDurable(&NvwalServerRing) > sent);

	last_sent = sent;
	if (MyWalSnd->sync_standby_priority == 0)
		return has_sent && NvwalNapAs(WAIT_EVENT_WAL_SENDER_MAIN, &for_wal);

	if (!NvwalSendsWithoutDisk())
		return has_sent && NvwalNapUnlessAwaited(&for_wal);

	/* A near standby's reply may be worth polling for although the next commit is not. */
	return NvwalPollAs(WAIT_EVENT_WAL_SENDER_MAIN, MyWalSnd->flush < sent ? &for_reply : &for_wal,
					   has_news, &awaited);
}

WaitEventSet *
NvwalSenderWaitSet(void)
{
	return wait_set != NULL ? wait_set : FeBeWaitSet;
}

/* The last step before a sleep.  Returns false if the loop must go round instead. */
bool
NvwalSenderArm(void)
{
	return channel != CHANNEL_STREAMING || ops->arm(sender);
}

/* As for a broken socket: there is nobody left to tell. */
pg_noreturn static void
connection_lost(const NvwalError *err)
{
	NvwalReport(COMMERROR, err);
	proc_exit(0);
}

/*
 * Check a message from the socket.  Returns whether it shows that the stream is
 * alive, which beside a channel it does not.
 */
bool
NvwalSenderCheckMessage(const StringInfoData *message)
{
	if (channel != CHANNEL_STREAMING)
	{
		hear_peer();
		return true;
	}

	/* It could overtake a newer one, or take an acknowledgement back. */
	if (message->data[0] == NVWAL_REPLY_MESSAGE)
		ereport(FATAL, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("received a status update over TCP on a stream that uses RDMA"));
	return false;
}

/* If a status update has come by the channel, put it in "message". */
bool
NvwalSenderNextReply(StringInfo message)
{
	char bytes[NVWAL_REPLY_SIZE];
	NvwalReply reply;
	NvwalPoll result;
	NvwalError err;

	if (channel != CHANNEL_STREAMING)
		return false;

	/* Polling may free a slot, or use up the news that would have woken us. */
	waiting = false;
	result = ops->poll(sender, &reply, &err);
	if (result == NVWAL_POLL_FAILED)
		connection_lost(&err);
	NvwalConnectionUpdate(ops->stats(sender));
	if (result == NVWAL_POLL_NOTHING)
		return false;

	hear_peer();
	NvwalFormatReply(&reply, bytes);
	resetStringInfo(message);
	appendBinaryStringInfo(message, bytes, sizeof(bytes));
	return true;
}

/* The next message must end at or below this position. */
XLogRecPtr
NvwalSenderLimit(void)
{
	return channel == CHANNEL_STREAMING ? ops->limit(sender) : PG_UINT64_MAX;
}

/*
 * Must the walsender wait for a reply before its next step?  It needs room for
 * any WAL that is available.  And the end of a timeline goes by the socket,
 * where it could overtake the last batches.
 */
bool
NvwalSenderMustWait(XLogRecPtr sent, XLogRecPtr available, bool timeline_ends)
{
	if (sent < available)
		waiting = NvwalSenderLimit() <= sent;
	else
		waiting = timeline_ends && channel == CHANNEL_STREAMING && !ops->all_received(sender);
	return waiting;
}

bool
NvwalSenderIsWaiting(void)
{
	return waiting;
}

/*
 * Where to read the next "length" bytes of an XLogData message's WAL.  A channel
 * sends them from its own buffer, which NvwalSenderMustWait() has found free, and
 * the message then only counts them.
 */
char *
NvwalSenderPlace(const StringInfoData *message, Size length)
{
	Size offset = message->len - NVWAL_WAL_HEADER_SIZE;

	if (channel != CHANNEL_STREAMING)
		return message->data + message->len;
	if (offset + length > ops->buffer_size)
		elog(ERROR, "batch of %zu bytes does not fit in its buffer", offset + length);
	return ops->buffer(sender) + offset;
}

/* Send an XLogData message, whose WAL is where NvwalSenderPlace() said. */
void
NvwalSenderPut(const StringInfoData *message)
{
	NvwalBatch batch = NvwalParseWAL(message->data, message->len);
	const char *wal =
		ops->own_channel ? ops->buffer(sender) : message->data + NVWAL_WAL_HEADER_SIZE;
	NvwalError err;

	if (!ops->send(sender, &batch, wal, &err))
		connection_lost(&err);
	if (ops->own_channel)
		NvwalConnectionUpdate(ops->stats(sender));
	else
		NvwalConnectionCountTcp(batch.end - batch.start);
}
