/*
 * walreceiver.c
 *	  Putting RDMA under the walreceiver's stream.
 */
#include "postgres.h"

#include "access/xlogrecovery.h"
#include "core/ring/records.h"
#include "core/server/connections.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "fmgr.h"
#include "rdma/server/host.h"
#include "rdma/server/walreceiver.h"
#include "rdma/server/wire.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "walrecv/store.h"

typedef struct pg_conn *(*GetPGconn)(WalReceiverConn *conn);

static const NvwalRdmaReceiverOps *ops;
static NvwalRdmaReceiver *receiver;
static StringInfoData batch_message;
static XLogRecPtr reported_write;

/* A failure waits here until the socket has been read dry. */
static bool failed;
static NvwalError failure;

/* Cut the sender off.  Harmless if there is no connection. */
void
NvwalRdmaDisconnect(void)
{
	XLogRecPtr before;

	if (receiver == NULL)
		return;
	before = NvwalRingDurable(&NvwalServerRing);
	ops->close(receiver);
	receiver = NULL;
	failed = false;
	if (NvwalRingDurable(&NvwalServerRing) > before)
		NvwalReceiverPublish();
}

/*
 * This runs before WalRcvDie() reports the walreceiver stopped, and so before a
 * promotion can reuse the ring: an old primary may still be writing to it.
 */
static void
disconnect_at_exit(int code, Datum arg)
{
	NvwalRdmaDisconnect();
}

/* Set up RDMA for the stream that is about to start on "conn". */
bool
NvwalRdmaConnect(WalReceiverConn *conn, NvwalError *err)
{
	GetPGconn get_pgconn;

	if (!NvwalEnabled)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "WAL cannot be received over RDMA without a ring");
		return NvwalHint(err, "Set nvwal_path on this server, or set nvwal_transport to \"tcp\".");
	}
	if (ops == NULL)
	{
		ops = NvwalLoadRdmaModule("NvwalRdmaReceiverTable", err);
		if (ops == NULL)
			return false;
		initStringInfo(&batch_message);
		before_shmem_exit(disconnect_at_exit, 0);
	}

	get_pgconn =
		(GetPGconn) load_external_function("libpqwalreceiver", "libpqrcv_get_pgconn", true, NULL);
	receiver = ops->connect(get_pgconn(conn), &NvwalServerRing, nvwal_rdma_direct_write,
							NvwalRdmaSleep, err);
	return receiver != NULL;
}

/* The ring has been rebased to the stream's start, and the first grant is next. */
void
NvwalRdmaBegin(void)
{
	NvwalRdmaStats stats = ops->stats(receiver);
	NvwalError err;

	if (stats.direct_write)
	{
		LWLockAcquire(NvwalDrainLock, LW_EXCLUSIVE);
		if (!NvwalRingAcceptRecords(&NvwalServerRing, &err))
			NvwalThrow(&err);
		LWLockRelease(NvwalDrainLock);
	}
	ereport(LOG,
			errmsg("receiving WAL over RDMA, by the \"%s\" method",
				   stats.direct_write ? "direct write" : "standby persists"),
			stats.direct_write != nvwal_rdma_direct_write
				? errdetail("The sending server's release of nvwal has no direct write.")
				: 0);
	NvwalConnectionBegin(&stats, "");
}

/* As walrcv_receive(), from either RDMA or the socket. */
int
NvwalRdmaReceive(WalReceiverConn *conn, walrcv_receive_fn receive_from_socket, char **buffer,
				 pgsocket *wait_fd)
{
	NvwalRdmaBatch batch;
	NvwalRdmaResult result = failed ? NVWAL_RDMA_FAILED : ops->poll(receiver, &batch, &failure);
	int length;

	NvwalConnectionUpdate(ops->stats(receiver));
	if (result == NVWAL_RDMA_GOT)
	{
		NvwalDrainerNudge(batch.start, batch.end);

		/*
		 * The sender needs a reply to every batch.  The walreceiver sends none if
		 * they are switched off, or if a restarted stream has just got back to the
		 * position that it reported last.
		 */
		if (wal_receiver_status_interval <= 0 || batch.end == reported_write)
			WalRcvForceReply();

		NvwalFormatEmptyWAL(&batch, &batch_message);
		*buffer = batch_message.data;
		return batch_message.len;
	}

	/* When the sender ends both connections, the socket has the reason. */
	failed = result == NVWAL_RDMA_FAILED;
	length = receive_from_socket(conn, buffer, wait_fd);
	if (length == 0 && failed)
		NvwalThrow(&failure);
	if (length > 0 && (*buffer)[0] == NVWAL_WAL_MESSAGE)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("received WAL over TCP on a stream that uses RDMA"));
	*wait_fd = ops->fd(receiver);
	return length;
}

static void
send_reply(const NvwalRdmaReply *reply)
{
	NvwalError err;

	if (!ops->reply(receiver, reply, &err))
		NvwalThrow(&err);
	reported_write = reply->write;
	NvwalConnectionUpdate(ops->stats(receiver));
}

/* Send the walreceiver's status update over RDMA. */
void
NvwalRdmaReplyWith(const char *message, int length)
{
	NvwalRdmaReply reply = NvwalParseReply(message, length);
	const NvwalRing *ring = &NvwalServerRing;
	bool full = NvwalRingDurable(ring) == NvwalRingLimit(ring);

	/*
	 * Acknowledge first.  If that granted nothing, no batch will come to prompt
	 * the next grant, so wait for room and send it now.  Replay need not wait too.
	 */
	send_reply(&reply);
	if (full)
	{
		WakeupRecovery();
		NvwalReceiverMakeRoom();
		send_reply(&reply);
	}
}
