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
#include "walrecv/nvwal-receivewal/folder.h"
#include "walrecv/nvwal-receivewal/rdma.h"
#include "walrecv/nvwal-receivewal/stop.h"
#include "walrecv/nvwal-receivewal/stream.h"

static const NvwalRing *ring;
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

/* Acknowledge any new WAL, before all else.  Returns false if the stream is to end. */
static bool
acknowledge(PGconn *server)
{
	if (NvwalRingDurable(ring) != acknowledged && !send_status(server))
		return false;
	NudgeDrainer();
	if (!XLogRecPtrIsInvalid(arguments.end_position) && acknowledged > arguments.end_position)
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

/* Called before each START_REPLICATION, of which every timeline has its own. */
static bool
begin_stream(PGconn *server, StreamCtl *stream)
{
	NvwalSegments segments = FolderSegments(WalSegSz);
	NvwalError err;

	end_stream();
	if (!NvwalRebase(ring, &segments, stream->timeline, stream->startpos, false, &err))
		FailToDrain(&err);
	if (!has_history_file(stream) || !RdmaConnect(server, ring))
		return false;
	stream->stop_socket = RdmaIsConnected() ? RdmaDescriptor() : PGINVALID_SOCKET;

	/* An RDMA sender writes nothing before the grant in a first status update. */
	acknowledged = InvalidXLogRecPtr;
	StartDrainer(ring);
	if (arguments.verbose)
		pg_log_info("streaming from %X/%X on timeline %u", LSN_FORMAT_ARGS(stream->startpos),
					stream->timeline);
	return true;
}

/* Stopping this way waits for the server to agree, which a lost one never does. */
static bool
never_stop(XLogRecPtr position, uint32 timeline, bool segment_finished)
{
	return false;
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

	ring = claimed_ring;
	(void) ReceiveXlogStream(server, &stream);
	end_stream();
	stream.walmethod->ops->free(stream.walmethod);
}
