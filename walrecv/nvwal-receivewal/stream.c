/*
 * stream.c
 *	  Streaming into the ring, for as long as one connection lasts.
 *
 * The loop is PostgreSQL's receivelog.c, which also follows timelines.  It sleeps
 * in one place, CopyStreamPoll(), after poll_stream() has found nothing.  WAL that
 * comes by the socket goes from there through the ring's WalWriteMethod, and WAL
 * that comes by a transport's own channel is in the ring already.  Either way the
 * position that is reported is the ring's durable one.  For a memory ring that is
 * only the write position, and the folder's is the flush position, by the rules of
 * a standby (walrecv/acknowledge.c).
 */
#include "postgres_fe.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "access/xlog_internal.h"
#include "common/logging.h"
#include "core/frontend/report.h"
#include "core/frontend/walmethod.h"
#include "core/ring/drain.h"
#include "core/ring/window.h"
#include "receivelog.h"
#include "streamutil.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

#define PROBE_SECONDS 10
#define TIMEOUT_MS 60000 /* as wal_receiver_timeout's default */

static const NvwalRing *ring;
static NvwalIncoming incoming;
static const WalWriteMethodOps *ring_ops;
static NvwalReply reported;
static XLogRecPtr answered; /* the ring's durable position at that reply */

/* For a memory ring */
static bool sender_leads;	  /* so its commits may be waiting for us */
static XLogRecPtr sender_end; /* as the latest batch gives it */
static XLogRecPtr hurried;	  /* the drainer has been told to get this far */

/* What the user gave for a connection parameter, by any means; or NULL. */
static const char *
given(const PQconninfoOption *options, const char *keyword)
{
	while (options->keyword != NULL && strcmp(options->keyword, keyword) != 0)
		options++;
	return options->val;
}

static void
set_default(PGconn *server, const PQconninfoOption *options, const char *keyword, int option,
			int value)
{
	if (given(options, keyword) == NULL &&
		setsockopt(PQsocket(server), IPPROTO_TCP, option, &value, sizeof(value)) != 0)
		pg_log_warning("could not set %s: %m", keyword);
}

/*
 * Notice a server that has died without closing the connection.  With the system's
 * defaults that takes from a quarter of an hour to over two hours, during which a
 * new primary at the same address has no synchronous replica.  The kernel keeps
 * the time, so that libpq's blocking calls end too.
 */
void
LimitSilence(PGconn *server)
{
	PQconninfoOption *options = PQconninfo(server);
	const char *keepalives;

	if (options == NULL)
		pg_fatal("out of memory");
	keepalives = given(options, "keepalives");

	/* A Unix socket has no address, and its peer cannot vanish unnoticed. */
	if (PQhostaddr(server)[0] != '\0' && (keepalives == NULL || atoi(keepalives) != 0))
	{
		set_default(server, options, "keepalives_idle", TCP_KEEPIDLE, PROBE_SECONDS);
		set_default(server, options, "keepalives_interval", TCP_KEEPINTVL, PROBE_SECONDS);
		set_default(server, options, "tcp_user_timeout", TCP_USER_TIMEOUT, TIMEOUT_MS);
	}
	PQconninfoFree(options);
}

static bool
put_on_socket(const char *message, int length, NvwalError *err)
{
	PGconn *server = incoming.host.conn;

	return (PQputCopyData(server, message, length) > 0 && PQflush(server) == 0) ||
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not send a status update: %s",
				  PQerrorMessage(server));
}

/* Do what --transport says for the next stream.  Returns false if there can be none. */
static bool
open_transport(PGconn *server)
{
	NvwalError err;

	/* Direct write is not asked for, so RDMA's method is always "standby persists". */
	incoming.host = (NvwalReceiverHost){
		.ring = ring,
		.put = put_on_socket,
		.make_room = AwaitRoom,
		.conn = server,
		.wait = NvwalSetupSleep,
		.rdma = arguments.rdma,
		.tcp_remedy = "use --transport=tcp",
	};
	if (NvwalIncomingOpen(&incoming, arguments.transport, &err))
	{
		if (incoming.ops->transport == NVWAL_TRANSPORT_RDMA)
			pg_log_info("receiving WAL over RDMA, by the \"standby persists\" method");
		return true;
	}
	if (arguments.transport != NVWAL_TRANSPORT_PREFER_RDMA)
	{
		NvwalLogError(&err);
		return false;
	}
	pg_log_warning("falling back to TCP: %s", err.message);
	if (err.detail[0] != '\0')
		pg_log_warning_detail("%s", err.detail);
	if (err.hint[0] != '\0')
		pg_log_warning_hint("%s", err.hint);
	return NvwalIncomingOpen(&incoming, NVWAL_TRANSPORT_TCP, &err);
}

/*
 * What we can say now.  A memory ring's write position goes beyond the folder only if:
 *
 * 1. Somebody may be waiting for it, and the marker says that we are exposed.
 * 2. The window has room.
 *
 * Otherwise it stays where it was, and the drainer wakes us when that may have changed.
 */
static NvwalReply
current_status(XLogRecPtr durable)
{
	XLogRecPtr drained;

	if (!NvwalRingIsMemory(ring))
		return (NvwalReply){.write = durable, .flush = durable};
	drained = NvwalRingDrained(ring);
	if (durable > Max(drained, reported.write) && sender_leads && AskForExposure() &&
		NvwalWindowAdmits(ring, durable, arguments.drain_interval))
		return (NvwalReply){.write = durable, .flush = drained, .reply_requested = TakePing()};
	return (NvwalReply){
		.write = Max(drained, reported.write), .flush = drained, .reply_requested = TakePing()};
}

/* Unless "always", only if there is something new to say, or a channel's batch to answer. */
static bool
report(bool always)
{
	XLogRecPtr durable = NvwalRingDurable(ring);
	NvwalReply reply = current_status(durable);
	NvwalError err;

	if (!always && !reply.reply_requested && reply.write == reported.write &&
		reply.flush == reported.flush &&
		(durable == answered || !NvwalIncomingHasChannel(&incoming)))
		return true;
	reply.reply_time = feGetCurrentTimestamp();
	reported = reply;
	answered = durable;
	if (NvwalIncomingReply(&incoming, &reply, &err))
		return true;
	NvwalLogError(&err);
	return false;
}

static bool
send_status(PGconn *server)
{
	return report(true);
}

static bool
is_past_end(XLogRecPtr position)
{
	return !XLogRecPtrIsInvalid(arguments.end_position) && position > arguments.end_position;
}

/* A commit may be waiting for us to flush what the sender has flushed, and --endpos is. */
static void
flush_like_sender(void)
{
	XLogRecPtr durable = NvwalRingDurable(ring);
	XLogRecPtr urgent = is_past_end(durable) ? durable : Min(sender_end, durable);

	if (urgent <= hurried || urgent <= NvwalRingDrained(ring))
		return;
	hurried = urgent;
	HurryDrainer();
}

/* Acknowledge any new WAL, before all else.  Returns false if the stream is to end. */
static bool
acknowledge(void)
{
	TakeWakeUp();
	if (DrainerWantsNewRing() || !report(false))
		return false;
	if (NvwalRingIsMemory(ring))
		flush_like_sender();
	NudgeDrainer();
	if (is_past_end(reported.flush))
		RequestStop();
	return !StopRequested();
}

/* Called for each message on the socket, if the ring is in memory. */
static void
notice_message(const char *message, int length)
{
	HeardFromServer();
	if (message[0] == NVWAL_WAL_MESSAGE && length >= NVWAL_WAL_HEADER_SIZE)
		sender_end = NvwalParseWAL(message, length).sender_end;
}

static bool
has_news(void *server)
{
	return MainThreadIsWoken() || NvwalIncomingHasNews(&incoming, PQsocket(server));
}

/*
 * Poll, and failing that prepare to sleep.  Returns true if a channel has news or a
 * signal has come, which the sleep might not notice.  News on the socket, or from the drainer, ends
 * it at once.
 */
static bool
linger(PGconn *server)
{
	static NvwalPace pace;

	if (NvwalPollBriefly(&pace, arguments.poll_limit, has_news, server))
		return NvwalIncomingHasChannel(&incoming);
	return StopRequested() || !NvwalIncomingArm(&incoming);
}

/* Called after each message of WAL on the socket, and before each sleep. */
static bool
poll_stream(PGconn *server, XLogRecPtr *received, bool before_sleep)
{
	NvwalBatch batch;
	NvwalPoll result;

	do
	{
		if (!acknowledge())
			return false;
		result = NvwalIncomingPoll(&incoming, &batch);
		if (result == NVWAL_POLL_GOT && NvwalRingIsMemory(ring))
		{
			HeardFromServer();
			sender_end = batch.sender_end;
		}
	} while (result == NVWAL_POLL_GOT ||
			 (result == NVWAL_POLL_NOTHING && before_sleep && linger(server)));

	*received = NvwalRingDurable(ring);
	if (result == NVWAL_POLL_NOTHING || NvwalIsReadable(PQsocket(server)))
		return true;
	NvwalLogError(&incoming.failure);
	return false;
}

static void
end_stream(void)
{
	NvwalIncomingClose(&incoming);
	StopDrainer();
}

/* receivelog.c goes on after failing to write one, but a restore could not. */
static bool
has_history_file(const StreamCtl *stream)
{
	char name[MAXFNAMELEN];

	TLHistoryFileName(name, stream->timeline);
	return stream->timeline == 1 || stream->walmethod->ops->existsfile(stream->walmethod, name);
}

/* In pg_receivewal's words, which scripts wait for. */
static void
announce_stream(const StreamCtl *stream, XLogRecPtr previous_end)
{
	if (XLogRecPtrIsInvalid(previous_end))
		pg_log_info("starting log streaming at %X/%X (timeline %u)",
					LSN_FORMAT_ARGS(stream->startpos), stream->timeline);
	else
		pg_log_info("switched to timeline %u at %X/%X", stream->timeline,
					LSN_FORMAT_ARGS(previous_end));
}

static void
announce_stop(void)
{
	if (is_past_end(reported.flush))
		pg_log_info("stopped log streaming at %X/%X (timeline %u)", LSN_FORMAT_ARGS(reported.flush),
					NvwalRingTimeline(ring));
	else
		pg_log_info("received interrupt signal, exiting");
}

/* Called before each START_REPLICATION, of which every timeline has its own. */
static bool
begin_stream(PGconn *server, StreamCtl *stream)
{
	NvwalSegments segments = FolderSegments(WalSegSz);
	XLogRecPtr previous_end = NvwalRingTimeline(ring) != 0 ? NvwalRingDurable(ring) : 0;
	NvwalError err;

	end_stream();
	RequireIntactRing();
	while (!NvwalRebase(ring, &segments, stream->timeline, stream->startpos, false, &err))
		AwaitDiskOrFail(&err);
	if (!has_history_file(stream) || !NoticePromotion(server) || !open_transport(server))
		return false;
	stream->stop_socket =
		DescriptorToSleepOn(NvwalIncomingHasChannel(&incoming) ? incoming.ops->fd(incoming.receiver)
															   : PGINVALID_SOCKET);

	/* A channel's sender writes nothing before the grant in a first status update. */
	reported = (NvwalReply){0};
	answered = sender_end = hurried = InvalidXLogRecPtr;
	sender_leads = MayBePrimary(server);
	StartDrainer(ring);
	if (arguments.verbose)
		announce_stream(stream, previous_end);
	return true;
}

/* Stopping this way waits for the server to agree, which a lost one never does. */
static bool
never_stop(XLogRecPtr position, uint32 timeline, bool segment_finished)
{
	return false;
}

/* receivelog.c would refuse a partial segment of the wrong size, which the drain can put right. */
static bool
exists_unless_segment(WalWriteMethod *method, const char *name)
{
	return strspn(name, "0123456789ABCDEF") != XLOG_FNAME_LEN && ring_ops->existsfile(method, name);
}

/* Returns when told to stop or after reporting a failure, with nobody using the ring. */
void
StreamIntoRing(PGconn *server, const NvwalRing *claimed_ring, const StartPoint *start)
{
	StreamCtl stream = {
		.startpos = start->position,
		.timeline = start->timeline,
		.standby_message_timeout = arguments.status_interval * 1000,
		.do_sync = true,
		.stream_stop = never_stop,
		.walmethod = NvwalCreateBackgroundWalMethod(claimed_ring, arguments.directory, AwaitRoom),
		.partial_suffix = PARTIAL_SUFFIX,
		.replication_slot = arguments.slot,
		.stream_begin = begin_stream,
		.stream_poll = poll_stream,
		.stream_feedback = send_status,
		.stream_message = NvwalRingIsMemory(claimed_ring) ? notice_message : NULL,
	};
	WalWriteMethodOps ops = *stream.walmethod->ops;

	ring = claimed_ring;
	ring_ops = stream.walmethod->ops;
	ops.existsfile = exists_unless_segment;
	stream.walmethod->ops = &ops;
	(void) ReceiveXlogStream(server, &stream);
	end_stream();
	if (arguments.verbose && StopRequested())
		announce_stop();
	stream.walmethod->ops->free(stream.walmethod);
}
