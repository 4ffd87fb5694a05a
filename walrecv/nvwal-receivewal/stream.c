/*
 * stream.c
 *	  Streaming into the ring, for as long as one connection lasts.
 *
 * PostgreSQL's receivelog.c speaks the protocol and follows timelines.  WAL that
 * comes by the socket goes from there through the ring's WalWriteMethod, and WAL
 * that comes by RDMA is in the ring already.  Either way the only position that
 * is ever reported is the ring's durable one.
 */
#include "postgres_fe.h"

#include "access/xlog_internal.h"
#include "basebackup/walmethod.h"
#include "common/logging.h"
#include "core/ring/drain.h"
#include "receivelog.h"
#include "streamutil.h"
#include "walrecv/nvwal-receivewal/arguments.h"
#include "walrecv/nvwal-receivewal/drainer.h"
#include "walrecv/nvwal-receivewal/partial.h"
#include "walrecv/nvwal-receivewal/rdma.h"
#include "walrecv/nvwal-receivewal/stop.h"
#include "walrecv/nvwal-receivewal/stream.h"
#include "walrecv/nvwal-receivewal/watch.h"

static const NvwalRing *ring;
static const WalWriteMethodOps *ring_ops;
static XLogRecPtr acknowledged;

/* The fields are: write, flush, apply, time, and whether a reply is wanted. */
static bool
reply_by_socket(PGconn *server, XLogRecPtr durable, TimestampTz now)
{
	char message[1 + 4 * sizeof(int64) + 1] = {'r'};

	fe_sendint64((int64) durable, &message[1]);
	fe_sendint64((int64) durable, &message[1 + sizeof(int64)]);
	fe_sendint64(now, &message[1 + 3 * sizeof(int64)]);
	if (PQputCopyData(server, message, sizeof(message)) > 0 && PQflush(server) == 0)
		return true;
	pg_log_error("could not send a status update: %s", PQerrorMessage(server));
	return false;
}

static bool
reply_by_rdma(XLogRecPtr durable, TimestampTz now)
{
	bool full = durable == NvwalRingLimit(ring);

	if (!RdmaReply(durable, now))
		return false;
	if (!full)
		return true;

	/* That granted nothing, so no batch will come to prompt the next grant. */
	AwaitRoom();
	return RdmaReply(durable, now);
}

static bool
send_status(PGconn *server)
{
	TimestampTz now = feGetCurrentTimestamp();

	acknowledged = NvwalRingDurable(ring);
	return RdmaIsConnected() ? reply_by_rdma(acknowledged, now)
							 : reply_by_socket(server, acknowledged, now);
}

static bool
is_past_end(XLogRecPtr position)
{
	return !XLogRecPtrIsInvalid(arguments.end_position) && position > arguments.end_position;
}

/* Acknowledge any new WAL, before all else.  Returns false if the stream is to end. */
static bool
acknowledge(PGconn *server)
{
	if (DrainerWantsNewRing() || (NvwalRingDurable(ring) != acknowledged && !send_status(server)))
		return false;
	NudgeDrainer();
	if (is_past_end(acknowledged))
		RequestStop();
	return !StopRequested();
}

/* Called after each message of WAL on the socket, and before each sleep. */
static bool
poll_stream(PGconn *server, XLogRecPtr *received)
{
	NvwalRdmaResult result;

	do
	{
		if (!acknowledge(server))
			return false;
		result = RdmaIsConnected() ? RdmaReceive(server) : NVWAL_RDMA_NOTHING;
	} while (result == NVWAL_RDMA_GOT);

	*received = NvwalRingDurable(ring);
	return result == NVWAL_RDMA_NOTHING;
}

static void
end_stream(void)
{
	RdmaDisconnect();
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
	if (is_past_end(acknowledged))
		pg_log_info("stopped log streaming at %X/%X (timeline %u)", LSN_FORMAT_ARGS(acknowledged),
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
	RequireIntactRing(ring);
	if (!NvwalRebase(ring, &segments, stream->timeline, stream->startpos, false, &err))
		FailToDrain(&err);
	if (!has_history_file(stream) || !RdmaConnect(server, ring))
		return false;
	stream->stop_socket = RdmaIsConnected() ? RdmaDescriptor() : PGINVALID_SOCKET;

	/* An RDMA sender writes nothing before the grant in a first status update. */
	acknowledged = InvalidXLogRecPtr;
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
