/*
 * stream.c
 *	  Starting, carrying and ending the walreceiver's stream.
 *
 * The walreceiver reaches its connection through a table of functions.  We wrap
 * those that concern a stream, to rebase the ring at its start and to put RDMA
 * under it, and the walreceiver's own loop stays as it is.
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "core/ring/forgotten.h"
#include "core/server/connections.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "rdma/server/walreceiver.h"
#include "rdma/server/wire.h"
#include "replication/walreceiver.h"
#include "walrecv/store.h"

/* The members share their names with macros, so calls need parentheses. */
static const WalReceiverFunctionsType *libpq;
static WalReceiverFunctionsType wrapped;

static int transport_at_start; /* the setting that this stream obeys */
static bool over_rdma;

/* Where the sender's WAL ended when we connected, if we have forgotten some of ours */
static TimeLineID regained_timeline;
static XLogRecPtr regained_at;

static char *
identify_system(WalReceiverConn *conn, TimeLineID *timeline)
{
	char *system_identifier = (libpq->walrcv_identify_system)(conn, timeline);

	regained_timeline = *timeline;
	regained_at = NvwalHasForgotten(XLOGDIR) ? WalRcvIdentifySystemLsn : InvalidXLogRecPtr;
	return system_identifier;
}

/* Whatever we acknowledged before we gave up the ring, the sender had by then. */
static void
notice_catching_up(void)
{
	TimeLineID timeline;

	if (XLogRecPtrIsInvalid(regained_at) || GetWalRcvFlushRecPtr(NULL, &timeline) < regained_at ||
		timeline != regained_timeline)
		return;
	NvwalNothingForgotten();
	regained_at = InvalidXLogRecPtr;
}

static bool
connect_rdma(WalReceiverConn *conn, NvwalError *err)
{
	if (NvwalRingIsMissing())
		return NvwalFail(err, NVWAL_ERROR_REFUSED, "a deleted ring cannot be written over RDMA");
	return NvwalRdmaConnect(conn, err);
}

/* Returns why the stream falls back to TCP, or "" if it does not. */
static const char *
choose_transport(WalReceiverConn *conn)
{
	NvwalError err;

	transport_at_start = nvwal_transport;
	over_rdma = nvwal_transport != NVWAL_TRANSPORT_TCP && connect_rdma(conn, &err);
	if (over_rdma || nvwal_transport == NVWAL_TRANSPORT_TCP)
		return "";

	if (nvwal_transport == NVWAL_TRANSPORT_RDMA)
		NvwalThrow(&err);
	NvwalReport(LOG, &err);
	ereport(LOG, errmsg("falling back to TCP, because nvwal_transport is \"prefer_rdma\""));
	return pstrdup(err.message);
}

static bool
start_streaming(WalReceiverConn *conn, const WalRcvStreamOptions *options)
{
	const char *fallback_reason = choose_transport(conn);

	if (!(libpq->walrcv_startstreaming)(conn, options))
	{
		NvwalRdmaDisconnect();
		return false;
	}

	/* An RDMA sender writes nothing before the grant in our first reply. */
	if (NvwalEnabled)
		NvwalRebaseWAL(options->proto.physical.startpointTLI, options->startpoint, false,
					   over_rdma);
	if (over_rdma)
		NvwalRdmaBegin();
	else
		NvwalConnectionBegin(NULL, fallback_reason);
	return true;
}

static int
receive(WalReceiverConn *conn, char **buffer, pgsocket *wait_fd)
{
	int length;

	/* The startup process starts another walreceiver. */
	if (nvwal_transport != transport_at_start)
		ereport(FATAL, errcode(ERRCODE_ADMIN_SHUTDOWN),
				errmsg("terminating walreceiver because nvwal_transport has changed"));

	if (over_rdma && NvwalRingIsMissing())
		ereport(FATAL, errmsg("terminating walreceiver because its ring has been deleted"));

	notice_catching_up();
	if (over_rdma)
		return NvwalRdmaReceive(conn, libpq->walrcv_receive, buffer, wait_fd);

	length = (libpq->walrcv_receive)(conn, buffer, wait_fd);
	if (length > NVWAL_WAL_HEADER_SIZE && (*buffer)[0] == NVWAL_WAL_MESSAGE)
		NvwalConnectionCountTcp(length - NVWAL_WAL_HEADER_SIZE);
	return length;
}

static void
send_message(WalReceiverConn *conn, const char *buffer, int length)
{
	if (over_rdma && buffer[0] == NVWAL_REPLY_MESSAGE)
		NvwalRdmaReplyWith(buffer, length);
	else
		(libpq->walrcv_send)(conn, buffer, length);
}

static void
end_streaming(WalReceiverConn *conn, TimeLineID *next_timeline)
{
	(libpq->walrcv_endstreaming)(conn, next_timeline);
	NvwalRdmaDisconnect();
	NvwalConnectionEnd();
	if (NvwalEnabled)
		NvwalReceiverEndTimeline();
}

/* Called once libpqwalreceiver has filled in WalReceiverFunctions. */
void
NvwalWrapWalReceiver(void)
{
	libpq = WalReceiverFunctions;
	wrapped = *libpq;
	wrapped.walrcv_identify_system = identify_system;
	wrapped.walrcv_startstreaming = start_streaming;
	wrapped.walrcv_receive = receive;
	wrapped.walrcv_send = send_message;
	wrapped.walrcv_endstreaming = end_streaming;
	WalReceiverFunctions = &wrapped;
}
