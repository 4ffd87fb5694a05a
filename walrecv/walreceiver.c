/*
 * walreceiver.c
 *	  What the walreceiver's loop asks of its transport and of the ring.
 *
 * For each stream, WalReceiverMain() calls NvwalReceiverConnect(), then
 * NvwalReceiverStart() if the sender agrees to stream, and NvwalReceiverEnd().
 * In between it waits in one place, NvwalReceiverWait().
 *
 * WAL is made durable as it arrives, so the write position that the standby
 * reports is never ahead of what would survive a crash.  The walreceiver waits
 * for a file only when the ring is full.  acknowledge.c has what differs for a
 * memory ring.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "core/ring/marker.h"
#include "core/ring/records.h"
#include "core/server/connections.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "replication/walreceiver.h"
#include "replication/walsender.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "utils/wait_event.h"
#include "walrecv/acknowledge.h"

typedef struct pg_conn *(*GetPGconn)(WalReceiverConn *conn);
typedef bool (*SenderHas)(WalReceiverConn *conn, const char *name, const char *value);

static WalReceiverConn *connection;
static NvwalIncoming incoming;
static int transport_at_start; /* the setting that this stream obeys */
static const char *fallback_reason;
static XLogRecPtr reported_write;
static XLogRecPtr sender_end; /* as the latest batch gives it */
static NvwalSenderKind sender_kind;
static WaitEventSet *wait_set; /* from a stream's first sleep to its end */

/* Where the sender's WAL ended when we connected, if we have forgotten some of ours */
static TimeLineID regained_timeline;
static XLogRecPtr regained_at;

/* If the ring is full, wait until it is not. */
static void
make_room(void)
{
	const NvwalRing *ring = &NvwalServerRing;
	XLogRecPtr durable = NvwalRingDurable(ring);

	if (durable == NvwalRingLimit(ring))
		NvwalMakeRoom(durable - ring->capacity + XLOG_BLCKSZ);
}

/* Store WAL from the socket durably, and return where it ends. */
XLogRecPtr
NvwalReceiverStore(const char *data, Size length, XLogRecPtr start)
{
	const NvwalRing *ring = &NvwalServerRing;
	XLogRecPtr position = NvwalRingDurable(ring);
	XLogRecPtr end = start + length;

	if (start != position)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("received WAL that starts at %X/%X, but expected %X/%X",
					   LSN_FORMAT_ARGS(start), LSN_FORMAT_ARGS(position)));

	while (position < end)
	{
		instr_time io_start;
		NvwalError err;
		ssize_t stored;

		make_room();
		io_start = pgstat_prepare_io_time(track_wal_io_timing);
		pgstat_report_wait_start(WAIT_EVENT_NVWAL_RING_FLUSH);
		stored = NvwalRingAppend(ring, data + (position - start), end - position, &err);
		pgstat_report_wait_end();
		if (stored < 0)
			NvwalReport(PANIC, &err);
		pgstat_count_io_op_time(IOOBJECT_WAL, IOCONTEXT_NORMAL, IOOP_WRITE, io_start, 1, stored);
		NvwalDrainerNudge(position, position + stored);
		position += stored;
	}
	if (unlikely(NvwalRingIsUnsafe()))
		NvwalDrainWAL(end);
	return end;
}

/*
 * Cut the sender off, and publish what a direct write had acknowledged unseen.
 *
 * At exit this runs before WalRcvDie() reports the walreceiver stopped, and so
 * before a promotion can reuse the ring: an old primary may still be writing to it.
 */
static void
disconnect(int code, Datum arg)
{
	bool had_channel = NvwalIncomingHasChannel(&incoming);
	XLogRecPtr before = had_channel ? NvwalRingDurable(&NvwalServerRing) : InvalidXLogRecPtr;

	NvwalIncomingClose(&incoming);
	if (NvwalMemory)
		NvwalStopAcknowledging();
	else if (had_channel && NvwalRingDurable(&NvwalServerRing) > before)
		NvwalPublishReceived();
}

static void
publish_stats(void)
{
	if (NvwalIncomingHasChannel(&incoming))
		NvwalConnectionUpdate(incoming.ops->stats(incoming.receiver));
}

static bool
put_on_socket(const char *message, int length, NvwalError *err)
{
	walrcv_send(connection, message, length);
	return true;
}

/* Replay need not wait for the drain too. */
static void
make_room_to_grant(void)
{
	publish_stats();
	WakeupRecovery();
	make_room();
}

static bool
open_channel(NvwalError *err)
{
	GetPGconn get_pgconn;

	if (NvwalRingIsUnsafe())
		return NvwalFail(err, NVWAL_ERROR_REFUSED, "a %s ring cannot be written over RDMA",
						 NvwalRingIsMissing() ? "deleted" : "failed");
	if (!NvwalEnabled)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "WAL cannot be received over RDMA without a ring");
		return NvwalHint(err, "Set nvwal_path on this server, or %s.", incoming.host.tcp_remedy);
	}
	get_pgconn =
		(GetPGconn) load_external_function("libpqwalreceiver", "libpqrcv_get_pgconn", true, NULL);
	incoming.host.conn = get_pgconn(connection);
	return NvwalIncomingOpen(&incoming, nvwal_transport, err);
}

static NvwalSenderKind
identify_sender(void)
{
	SenderHas has =
		(SenderHas) load_external_function("libpqwalreceiver", "libpqrcv_has_setting", true, NULL);

	if (!has(connection, "in_hot_standby", "off"))
		return NVWAL_SENDER_STANDBY;
	return NvwalMemory && has(connection, "nvwal_memory", "on") ? NVWAL_SENDER_MEMORY
																: NVWAL_SENDER_OTHER;
}

/* Do what nvwal_transport says, between IDENTIFY_SYSTEM and START_REPLICATION. */
void
NvwalReceiverConnect(WalReceiverConn *conn, TimeLineID sender_timeline)
{
	NvwalError err;

	if (connection == NULL)
		before_shmem_exit(disconnect, 0);
	connection = conn;
	regained_timeline = sender_timeline;
	sender_kind = identify_sender();
	sender_end = InvalidXLogRecPtr;

	/* Another standby may lack commits too, so it cannot tell us that we may lead. */
	regained_at =
		NvwalHasForgotten(XLOGDIR) && (sender_kind != NVWAL_SENDER_STANDBY || NvwalMayLead(XLOGDIR))
		? WalRcvIdentifySystemLsn
		: InvalidXLogRecPtr;
	transport_at_start = nvwal_transport;
	fallback_reason = "";
	incoming.host = (NvwalReceiverHost){
		.ring = &NvwalServerRing,
		.put = put_on_socket,
		.make_room = make_room_to_grant,
		.wait = NvwalSetupSleep,
		.rdma = NvwalRdmaSettings(),
		.direct_write = nvwal_rdma_direct_write,
		.tcp_remedy = "set nvwal_transport to \"tcp\"",
	};

	if (nvwal_transport != NVWAL_TRANSPORT_TCP)
	{
		if (open_channel(&err))
			return;
		if (nvwal_transport != NVWAL_TRANSPORT_PREFER_RDMA)
			NvwalThrow(&err);
		NvwalReport(LOG, &err);
		ereport(LOG, errmsg("falling back to TCP, because nvwal_transport is \"prefer_rdma\""));
		fallback_reason = pstrdup(err.message);
	}
	(void) NvwalIncomingOpen(&incoming, NVWAL_TRANSPORT_TCP, &err);
}

/*
 * The sender has agreed to stream.  On a channel it writes nothing before our
 * first reply, which comes after these steps:
 *
 * 1. Rebase the ring to the stream's start, which drains what it held.
 * 2. For direct write, let the sender's records count.  A rebase undoes that.
 * 3. A memory ring is then exposed already, since the sender acknowledges for it.
 */
void
NvwalReceiverStart(TimeLineID timeline, XLogRecPtr start)
{
	bool has_channel = NvwalIncomingHasChannel(&incoming);
	NvwalStreamStats stats =
		has_channel ? incoming.ops->stats(incoming.receiver) : (NvwalStreamStats){0};
	NvwalError err;

	if (NvwalEnabled)
		NvwalRebaseWAL(timeline, start, false, has_channel);
	if (stats.direct_write)
	{
		LWLockAcquire(NvwalDrainLock, LW_EXCLUSIVE);
		if (!NvwalRingAcceptRecords(&NvwalServerRing, &err))
			NvwalThrow(&err);
		LWLockRelease(NvwalDrainLock);
	}
	if (NvwalMemory)
		NvwalStartAcknowledging(sender_kind, stats.direct_write);
	if (incoming.ops->transport == NVWAL_TRANSPORT_RDMA)
		ereport(LOG,
				errmsg("receiving WAL over RDMA, by the \"%s\" method",
					   stats.direct_write ? "direct write" : "standby persists"),
				stats.direct_write != nvwal_rdma_direct_write
					? errdetail("The sending server's release of nvwal has no direct write%s.",
								NvwalMemory ? " into a memory ring" : "")
					: 0);
	NvwalConnectionBegin(incoming.ops->transport, stats, fallback_reason);
}

/*
 * Whatever we acknowledged before we gave up the ring, the sender had by then.  If we
 * lack nothing and it is idle, only replay shows that.
 */
static void
notice_catching_up(void)
{
	TimeLineID timeline;

	if (XLogRecPtrIsInvalid(regained_at) ||
		!((GetWalRcvFlushRecPtr(NULL, &timeline) >= regained_at && timeline == regained_timeline) ||
		  (GetXLogReplayRecPtr(&timeline) >= regained_at && timeline == regained_timeline)))
		return;
	NvwalNothingForgotten();
	ereport(LOG, errmsg("caught up on all the WAL that went with the ring"));
	regained_at = InvalidXLogRecPtr;
}

static int
read_socket(char **message, pgsocket *wait_fd)
{
	int length = walrcv_receive(connection, message, wait_fd);
	bool is_wal = length > 0 && (*message)[0] == NVWAL_WAL_MESSAGE;

	if (NvwalIncomingHasChannel(&incoming))
	{
		if (length == 0 && incoming.failed)
			NvwalThrow(&incoming.failure);
		if (is_wal)
			ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("received WAL over TCP on a stream that uses RDMA"));
		*wait_fd = incoming.ops->fd(incoming.receiver);
	}
	else if (is_wal && length > NVWAL_WAL_HEADER_SIZE)
	{
		NvwalConnectionCountTcp(length - NVWAL_WAL_HEADER_SIZE);
		sender_end = NvwalParseWAL(*message, length).sender_end;
	}
	if (length > 0 && NvwalMemory)
		NvwalHeardFromPeer();
	if (length == 0 && NvwalMemory)
		NvwalFlushLikeSender(sender_end);
	return length;
}

/*
 * Get what has arrived next, without waiting.  Returns 0 if nothing has, and sets
 * *wait_fd; or -1 at the stream's end.  Otherwise there is a message of that
 * length from the socket, or *message is NULL and *batch is durable in the ring.
 */
int
NvwalReceiverNext(NvwalBatch *batch, char **message, pgsocket *wait_fd)
{
	NvwalPoll result;

	/* The startup process starts another walreceiver. */
	if (nvwal_transport != transport_at_start)
		ereport(FATAL, errcode(ERRCODE_ADMIN_SHUTDOWN),
				errmsg("terminating walreceiver because nvwal_transport has changed"));
	if (NvwalIncomingHasChannel(&incoming) && NvwalRingIsUnsafe())
		ereport(FATAL,
				errmsg("terminating walreceiver because its ring has %s",
					   NvwalRingIsMissing() ? "been deleted" : "failed"));
	notice_catching_up();

	result = NvwalIncomingPoll(&incoming, batch);
	publish_stats();
	if (result != NVWAL_POLL_GOT)
		return read_socket(message, wait_fd);
	NvwalDrainerNudge(batch->start, batch->end);
	sender_end = batch->sender_end;
	if (NvwalMemory)
		NvwalHeardFromPeer();

	/*
	 * The sender needs a reply to every batch.  The walreceiver sends none if
	 * they are switched off, or if a restarted stream has just got back to the
	 * position that it reported last.
	 */
	if (wal_receiver_status_interval <= 0 || batch->end == reported_write)
		WalRcvForceReply();
	*message = NULL;
	return 1;
}

static bool
has_news(void *fd)
{
	return MyLatch->is_set || NvwalIncomingHasNews(&incoming, *(pgsocket *) fd);
}

/* As WaitLatchOrSocket(), for the descriptor from NvwalReceiverNext(), which a stream keeps. */
int
NvwalReceiverWait(pgsocket fd, long timeout_ms)
{
	static NvwalPace pace;
	bool may_poll = timeout_ms > 0 && !NvwalCommitsWaitForDisk();
	WaitEvent event;

	if ((may_poll && NvwalPollAs(WAIT_EVENT_WAL_RECEIVER_MAIN, &pace, has_news, &fd)) ||
		!NvwalIncomingArm(&incoming))
		return MyLatch->is_set ? WL_LATCH_SET : WL_SOCKET_READABLE;

	if (wait_set == NULL)
	{
		wait_set = CreateWaitEventSet(NULL, 3);
		AddWaitEventToSet(wait_set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
		AddWaitEventToSet(wait_set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
		AddWaitEventToSet(wait_set, WL_SOCKET_READABLE, fd, NULL, NULL);
	}
	if (WaitEventSetWait(wait_set, timeout_ms, &event, 1, WAIT_EVENT_WAL_RECEIVER_MAIN) == 0)
		return WL_TIMEOUT;
	return (int) event.events;
}

void
NvwalReceiverReply(const NvwalReply *reply)
{
	NvwalReply honest = NvwalMemory ? NvwalAcknowledge(*reply) : *reply;
	NvwalError err;

	if (!NvwalIncomingReply(&incoming, &honest, &err))
		NvwalThrow(&err);
	reported_write = reply->write;
	publish_stats();
}

/* A stream that had started has reached the end of its timeline, and so of its last segment. */
void
NvwalReceiverEnd(bool started)
{
	XLogRecPtr end;

	if (wait_set != NULL)
		FreeWaitEventSet(wait_set);
	wait_set = NULL;
	disconnect(0, 0);
	NvwalConnectionEnd();
	if (!started || !NvwalEnabled)
		return;
	end = NvwalRingDurable(&NvwalServerRing);
	NvwalDrainWAL(end);
	if (XLogSegmentOffset(end, wal_segment_size) != 0)
		NvwalSetArchiveStatus(NvwalRingTimeline(&NvwalServerRing), end / wal_segment_size, false);
}
