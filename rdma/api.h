/*
 * api.h
 *	  What the loadable RDMA module offers.
 *
 * The module is the only part of nvwal that needs RDMA libraries.  Like the
 * ring code it neither logs nor exits, so that client programs can use it too.
 * docs/rdma-protocol.md describes the protocol.
 */
#ifndef NVWAL_RDMA_API_H
#define NVWAL_RDMA_API_H

#include "core/ring/ring.h"

/* The newest version of the protocol.  Version 1 lacks only direct write. */
#define NVWAL_RDMA_VERSION 2
#define NVWAL_RDMA_DIRECT_WRITE_VERSION 2

/* The replication commands that set up a connection */
#define NVWAL_RDMA_OFFER_COMMAND "NVWAL_RDMA_OFFER"
#define NVWAL_RDMA_ACCEPT_COMMAND "NVWAL_RDMA_ACCEPT"
#define NVWAL_RDMA_DIRECT_WRITE_OPTION " direct_write"

/* A part of some hints, which a client program replaces with its own option */
#define NVWAL_RDMA_TCP_REMEDY "set nvwal_transport to \"tcp\""

#define NVWAL_RDMA_SECRET_SIZE 32
#define NVWAL_RDMA_MAX_BATCH ((size_t) 128 * 1024)

typedef struct NvwalRdmaOffer
{
	int version;
	int port;
	uint8 secret[NVWAL_RDMA_SECRET_SIZE];
} NvwalRdmaOffer;

/* The WAL in [start, end) has been written; the rest is as in XLogData. */
typedef struct NvwalRdmaBatch
{
	XLogRecPtr start;
	XLogRecPtr end;
	XLogRecPtr sender_end;
	uint64 send_time;
} NvwalRdmaBatch;

/* The fields of PostgreSQL's standby status update */
typedef struct NvwalRdmaReply
{
	XLogRecPtr write;
	XLogRecPtr flush;
	XLogRecPtr apply;
	uint64 reply_time;
	bool reply_requested;
} NvwalRdmaReply;

/* The work requests that one end has posted, and how many completions they raised */
typedef struct NvwalRdmaRequests
{
	uint64 writes;
	uint64 flushes;
	uint64 sends;
	uint64 completions;
} NvwalRdmaRequests;

/* What a connection has carried */
typedef struct NvwalRdmaStats
{
	bool direct_write;
	uint64 wal_bytes;
	uint64 batches;
	uint64 acks; /* status updates from the receiver's CPU */
	NvwalRdmaRequests requests;
} NvwalRdmaStats;

typedef enum NvwalRdmaResult
{
	NVWAL_RDMA_FAILED,
	NVWAL_RDMA_NOTHING, /* wait for the descriptor to become readable */
	NVWAL_RDMA_GOT,
} NvwalRdmaResult;

typedef struct NvwalRdmaSender NvwalRdmaSender;
typedef struct NvwalRdmaReceiver NvwalRdmaReceiver;
struct pg_conn;

/* Sleep until "fd" is readable, for at most this long.  May return early. */
typedef void (*NvwalRdmaWait)(int fd, long timeout_ms);

/* See sender.c */
typedef struct NvwalRdmaSenderOps
{
	NvwalRdmaSender *(*listen)(const char *address, int first_port, int last_port,
							   NvwalRdmaOffer *offer, NvwalError *err);
	bool (*accept)(NvwalRdmaSender *sender, bool direct_write, NvwalRdmaWait wait, int *dropped,
				   NvwalError *err);
	int (*fd)(const NvwalRdmaSender *sender);
	XLogRecPtr (*limit)(const NvwalRdmaSender *sender);
	bool (*send)(NvwalRdmaSender *sender, const NvwalRdmaBatch *batch, const char *wal,
				 NvwalError *err);
	NvwalRdmaResult (*poll)(NvwalRdmaSender *sender, NvwalRdmaReply *reply, NvwalError *err);
	bool (*all_received)(const NvwalRdmaSender *sender);
	NvwalRdmaStats (*stats)(const NvwalRdmaSender *sender);
	void (*close)(NvwalRdmaSender *sender);
} NvwalRdmaSenderOps;

/* See receiver.c */
typedef struct NvwalRdmaReceiverOps
{
	NvwalRdmaReceiver *(*connect)(struct pg_conn *conn, const NvwalRing *ring, bool direct_write,
								  NvwalRdmaWait wait, NvwalError *err);
	int (*fd)(const NvwalRdmaReceiver *receiver);
	NvwalRdmaResult (*poll)(NvwalRdmaReceiver *receiver, NvwalRdmaBatch *batch, NvwalError *err);
	bool (*reply)(NvwalRdmaReceiver *receiver, const NvwalRdmaReply *reply, NvwalError *err);
	NvwalRdmaStats (*stats)(const NvwalRdmaReceiver *receiver);
	void (*close)(NvwalRdmaReceiver *receiver);
} NvwalRdmaReceiverOps;

extern PGDLLEXPORT const NvwalRdmaSenderOps NvwalRdmaSenderTable;
extern PGDLLEXPORT const NvwalRdmaReceiverOps NvwalRdmaReceiverTable;

#endif /* NVWAL_RDMA_API_H */
