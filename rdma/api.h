/*
 * api.h
 *	  What the loadable RDMA module offers.
 *
 * The module is the only part of nvwal that needs RDMA libraries.  Like the
 * ring code it neither logs nor exits, so that client programs can use it too.
 * docs/rdma.md describes the protocol.
 */
#ifndef NVWAL_RDMA_API_H
#define NVWAL_RDMA_API_H

#include "core/ring/ring.h"

#define NVWAL_RDMA_VERSION 1

/* The replication commands that set up a connection */
#define NVWAL_RDMA_OFFER_COMMAND "NVWAL_RDMA_OFFER"
#define NVWAL_RDMA_ACCEPT_COMMAND "NVWAL_RDMA_ACCEPT"

#define NVWAL_RDMA_SECRET_SIZE 32
#define NVWAL_RDMA_MAX_BATCH ((size_t) 128 * 1024)

typedef struct NvwalRdmaOffer
{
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
	bool (*accept)(NvwalRdmaSender *sender, NvwalRdmaWait wait, NvwalError *err);
	int (*fd)(const NvwalRdmaSender *sender);
	XLogRecPtr (*limit)(const NvwalRdmaSender *sender);
	bool (*send)(NvwalRdmaSender *sender, const NvwalRdmaBatch *batch, const char *wal,
				 NvwalError *err);
	NvwalRdmaResult (*poll)(NvwalRdmaSender *sender, NvwalRdmaReply *reply, NvwalError *err);
	bool (*all_received)(const NvwalRdmaSender *sender);
	void (*close)(NvwalRdmaSender *sender);
} NvwalRdmaSenderOps;

/* See receiver.c */
typedef struct NvwalRdmaReceiverOps
{
	NvwalRdmaReceiver *(*connect)(struct pg_conn *conn, const NvwalRing *ring, NvwalRdmaWait wait,
								  NvwalError *err);
	int (*fd)(const NvwalRdmaReceiver *receiver);
	NvwalRdmaResult (*poll)(NvwalRdmaReceiver *receiver, NvwalRdmaBatch *batch, NvwalError *err);
	bool (*reply)(NvwalRdmaReceiver *receiver, const NvwalRdmaReply *reply, NvwalError *err);
	void (*close)(NvwalRdmaReceiver *receiver);
} NvwalRdmaReceiverOps;

extern PGDLLEXPORT const NvwalRdmaSenderOps NvwalRdmaSenderTable;
extern PGDLLEXPORT const NvwalRdmaReceiverOps NvwalRdmaReceiverTable;

#endif /* NVWAL_RDMA_API_H */
