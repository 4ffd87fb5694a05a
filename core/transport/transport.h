/*
 * transport.h
 *	  What carries a physical stream's WAL one way, and its status updates back.
 *
 * Every stream has a libpq connection, "the socket", on which PostgreSQL starts
 * and ends it and sends keepalives and feedback.  A transport is a table of
 * operations for each end.  The loops are PostgreSQL's, and so is the sleep in
 * each: once a stream runs, no operation here waits for news.
 *
 * The server and the client programs share this code, so it fills in an
 * NvwalError and leaves the reporting to them.  rdma/README.md has the map.
 */
#ifndef NVWAL_TRANSPORT_H
#define NVWAL_TRANSPORT_H

#include "access/xlogdefs.h"
#include "core/ring/error.h"

typedef enum NvwalTransport
{
	NVWAL_TRANSPORT_TCP,
	NVWAL_TRANSPORT_RDMA,
	NVWAL_TRANSPORT_PREFER_RDMA, /* only as a wish; a stream has one of the others */
} NvwalTransport;

typedef enum NvwalRdmaLibrary
{
	NVWAL_LIBRARY_AUTO, /* only as a wish */
	NVWAL_LIBRARY_RPMA,
	NVWAL_LIBRARY_VERBS,
} NvwalRdmaLibrary;

static const char *const NvwalLibraryNames[] pg_attribute_unused() = {"auto", "librpma", "verbs"};

/* How one end makes its RDMA connections.  Zeros are the defaults. */
typedef struct NvwalRdmaOptions
{
	NvwalRdmaLibrary library;
	int traffic_class;
} NvwalRdmaOptions;

/* The WAL in [start, end); the rest is as in PostgreSQL's XLogData message. */
typedef struct NvwalBatch
{
	XLogRecPtr start;
	XLogRecPtr end;
	XLogRecPtr sender_end;
	uint64 send_time;
} NvwalBatch;

/* The fields of PostgreSQL's standby status update */
typedef struct NvwalReply
{
	XLogRecPtr write;
	XLogRecPtr flush;
	XLogRecPtr apply;
	uint64 reply_time;
	bool reply_requested;
} NvwalReply;

/* The work requests that one end has given its adapter, and the completions that they raised */
typedef struct NvwalRequests
{
	uint64 writes;
	uint64 flushes;
	uint64 sends;
	uint64 completions;
} NvwalRequests;

/* What a stream has carried.  TCP counts only wal_bytes. */
typedef struct NvwalStreamStats
{
	bool direct_write; /* the sender acknowledges without the receiver's CPU */
	NvwalRdmaLibrary library;
	uint64 wal_bytes;
	uint64 batches;
	uint64 acks; /* status updates from the receiver's CPU */
	NvwalRequests requests;
} NvwalStreamStats;

typedef enum NvwalPoll
{
	NVWAL_POLL_FAILED,
	NVWAL_POLL_NOTHING,
	NVWAL_POLL_GOT,
} NvwalPoll;

/* Sleep until "fd" is readable, for at most this long.  May return early. */
typedef void (*NvwalWait)(int fd, long timeout_ms);

/* Each transport defines these for itself. */
typedef struct NvwalSender NvwalSender;
typedef struct NvwalReceiver NvwalReceiver;

/*
 * The sending end; core/server/walsender.c uses it.
 *
 * In both tables, "own_channel" says that WAL and status updates travel beside
 * the socket.  The sender then writes into the receiver's ring, no further than
 * the last status update has granted.  Otherwise PostgreSQL's loops read them
 * from the socket, and the operations from fd() on are never called.
 *
 * A channel's poll() and has_news() only look at memory; has_news() says whether
 * poll() has work to do.  A loop must call arm() before each sleep on fd(), with
 * neither of those in between.  If that returns false, news has come that fd() may
 * never show, and the loop must poll() instead.  A connection's end may go unseen
 * until arm().
 */
typedef struct NvwalSenderOps
{
	NvwalTransport transport;
	bool own_channel;

	/* "wal" is the body of an XLogData message, and on a channel is buffer(). */
	bool (*send)(NvwalSender *sender, const NvwalBatch *batch, const char *wal, NvwalError *err);

	/* Once armed, readable when the channel has news */
	int (*fd)(const NvwalSender *sender);
	bool (*has_news)(NvwalSender *sender);
	bool (*arm)(NvwalSender *sender);

	/* Where the next batch's WAL must be put, and only while limit() allows a batch */
	char *(*buffer)(NvwalSender *sender);
	size_t buffer_size;

	/* Get the next status update. */
	NvwalPoll (*poll)(NvwalSender *sender, NvwalReply *reply, NvwalError *err);

	/* A batch may be sent now if it ends at or below this.  Only poll() raises it. */
	XLogRecPtr (*limit)(const NvwalSender *sender);

	/* Would a message on the socket now arrive after all the batches? */
	bool (*all_received)(const NvwalSender *sender);

	NvwalStreamStats (*stats)(const NvwalSender *sender);
	void (*close)(NvwalSender *sender);
} NvwalSenderOps;

/* What the walreceiver or nvwal-receivewal lends to its transport */
typedef struct NvwalReceiverHost
{
	const struct NvwalRing *ring;
	bool (*put)(const char *message, int length, NvwalError *err); /* on the socket */
	void (*make_room)(void); /* returns when the ring is not full */

	/* For setting up a channel */
	struct pg_conn *conn;
	NvwalWait wait;
	NvwalRdmaOptions rdma;
	bool direct_write;		/* RDMA's method of that name is wanted */
	const char *tcp_remedy; /* how this program's user chooses TCP, for hints */
} NvwalReceiverHost;

/* The receiving end; incoming.c uses it. */
typedef struct NvwalReceiverOps
{
	NvwalTransport transport;
	bool own_channel;

	/* Prepare for the next START_REPLICATION.  A failure leaves the socket fit for TCP. */
	NvwalReceiver *(*connect)(const NvwalReceiverHost *host, NvwalError *err);

	/* Send a status update, which on a channel grants all the room that the ring has. */
	bool (*reply)(NvwalReceiver *receiver, const NvwalReply *reply, NvwalError *err);

	/* Once armed, readable when the channel or the socket has news */
	int (*fd)(const NvwalReceiver *receiver);
	bool (*has_news)(NvwalReceiver *receiver);
	bool (*arm)(NvwalReceiver *receiver);

	/* Get the next batch, whose WAL is then durable in the ring. */
	NvwalPoll (*poll)(NvwalReceiver *receiver, NvwalBatch *batch, NvwalError *err);

	NvwalStreamStats (*stats)(const NvwalReceiver *receiver);

	/* Afterwards the ring cannot change, and all that was acknowledged is durable. */
	void (*close)(NvwalReceiver *receiver);
} NvwalReceiverOps;

/* incoming.c: the stream that a program receives */
typedef struct NvwalIncoming
{
	NvwalReceiverHost host;		 /* the program fills this in */
	const NvwalReceiverOps *ops; /* NULL unless it is open */
	NvwalReceiver *receiver;
	bool failed;
	NvwalError failure;
} NvwalIncoming;

static inline bool
NvwalIncomingHasChannel(const NvwalIncoming *in)
{
	return in->ops != NULL && in->ops->own_channel;
}

extern bool NvwalIncomingOpen(NvwalIncoming *in, NvwalTransport transport, NvwalError *err);
extern NvwalPoll NvwalIncomingPoll(NvwalIncoming *in, NvwalBatch *batch);
extern bool NvwalIncomingHasNews(NvwalIncoming *in, int socket);
extern bool NvwalIncomingArm(NvwalIncoming *in);
extern bool NvwalIncomingReply(NvwalIncoming *in, const NvwalReply *reply, NvwalError *err);
extern void NvwalIncomingClose(NvwalIncoming *in);

/* tcp.c, with PostgreSQL's two messages that a channel carries instead */
#define NVWAL_WAL_MESSAGE 'w'
#define NVWAL_WAL_HEADER_SIZE (1 + 3 * (int) sizeof(uint64))
#define NVWAL_REPLY_MESSAGE 'r'
#define NVWAL_REPLY_SIZE (1 + 4 * (int) sizeof(uint64) + 1)

extern const NvwalSenderOps NvwalTcpSenderTable; /* in the server only */
extern const NvwalReceiverOps NvwalTcpReceiverTable;
extern NvwalBatch NvwalParseWAL(const char *message, int length);
extern void NvwalFormatReply(const NvwalReply *reply, char *message);

/* module.c */
extern const void *NvwalLoadRdmaModule(const char *symbol, NvwalError *err);
extern void NvwalSetupSleep(int fd, long timeout_ms);

#endif /* NVWAL_TRANSPORT_H */
