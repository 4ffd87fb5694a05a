/*
 * rdma.c
 *	  Receiving over RDMA, through the walreceiver's module and by the "standby
 *	  persists" method.
 */
#include "postgres_fe.h"

#include <poll.h>

#include "common/logging.h"
#include "core/frontend/module.h"
#include "core/frontend/report.h"
#include "walrecv/nvwal-receivewal/arguments.h"
#include "walrecv/nvwal-receivewal/rdma.h"

/* In place of NVWAL_RDMA_TCP_REMEDY */
#define OUR_REMEDY "use --transport=tcp"

static const NvwalRdmaReceiverOps *ops;
static NvwalRdmaReceiver *receiver;
static bool failed;
static NvwalError failure;

static bool
is_readable(int fd, long timeout_ms)
{
	struct pollfd wanted = {.fd = fd, .events = POLLIN};

	return poll(&wanted, 1, (int) timeout_ms) > 0;
}

static void
sleep_on(int fd, long timeout_ms)
{
	(void) is_readable(fd, timeout_ms);
}

static void
reword_hint(NvwalError *err)
{
	char *hint = pg_strdup(err->hint);
	char *remedy = strstr(hint, NVWAL_RDMA_TCP_REMEDY);

	if (remedy != NULL)
		NvwalHint(err, "%.*s" OUR_REMEDY "%s", (int) (remedy - hint), hint,
				  remedy + strlen(NVWAL_RDMA_TCP_REMEDY));
	pg_free(hint);
}

/* Do what --transport says for the next stream.  Returns false if there can be none. */
bool
RdmaConnect(PGconn *server, const NvwalRing *ring)
{
	NvwalError err;

	if (arguments.transport == TRANSPORT_TCP)
		return true;
	failed = false;
	ops = NvwalLoadRdmaModule("NvwalRdmaReceiverTable", &err);
	if (ops != NULL && (receiver = ops->connect(server, ring, false, sleep_on, &err)) != NULL)
	{
		pg_log_info("receiving WAL over RDMA, by the \"standby persists\" method");
		return true;
	}

	reword_hint(&err);
	if (arguments.transport == TRANSPORT_RDMA)
	{
		NvwalLogError(&err);
		return false;
	}
	pg_log_warning("falling back to TCP: %s", err.message);
	if (err.detail[0] != '\0')
		pg_log_warning_detail("%s", err.detail);
	if (err.hint[0] != '\0')
		pg_log_warning_hint("%s", err.hint);
	return true;
}

bool
RdmaIsConnected(void)
{
	return receiver != NULL;
}

/* What to wait for after RdmaReceive() has found nothing. */
int
RdmaDescriptor(void)
{
	return ops->fd(receiver);
}

/* Make the next batch durable in the ring, if one has arrived. */
NvwalRdmaResult
RdmaReceive(PGconn *server)
{
	NvwalRdmaBatch batch;
	NvwalRdmaResult result = failed ? NVWAL_RDMA_FAILED : ops->poll(receiver, &batch, &failure);

	if (result != NVWAL_RDMA_FAILED)
		return result;

	/* When the sender ends both connections, the socket has the reason. */
	failed = true;
	if (is_readable(PQsocket(server), 0))
		return NVWAL_RDMA_NOTHING;
	NvwalLogError(&failure);
	return NVWAL_RDMA_FAILED;
}

/* Send a status update, which also grants the sender all the room there is. */
bool
RdmaReply(XLogRecPtr durable, int64 now)
{
	NvwalRdmaReply reply = {.write = durable, .flush = durable, .reply_time = now};
	NvwalError err;

	if (failed || ops->reply(receiver, &reply, &err))
		return true;
	NvwalLogError(&err);
	return false;
}

/* Cut the sender off.  Harmless if there is no connection. */
void
RdmaDisconnect(void)
{
	if (receiver != NULL)
		ops->close(receiver);
	receiver = NULL;
}
