/*
 * connections.h
 *	  What each physical replication stream really runs over, and has carried.
 */
#ifndef NVWAL_CONNECTIONS_H
#define NVWAL_CONNECTIONS_H

#include "core/transport/transport.h"

typedef struct NvwalConnection
{
	pid_t pid; /* 0 if there is no stream */
	bool sending;
	NvwalTransport transport;
	NvwalStreamStats stats;
	char fallback_reason[256]; /* why prefer_rdma is using TCP, or empty */
} NvwalConnection;

extern Size NvwalConnectionsShmemSize(void);
extern void NvwalConnectionsShmemInit(void);

/* For a walsender or the walreceiver, about its own stream */
extern void NvwalConnectionBegin(NvwalTransport transport, NvwalStreamStats stats,
								 const char *fallback_reason);
extern void NvwalConnectionCountTcp(uint64 wal_bytes);
extern void NvwalConnectionUpdate(NvwalStreamStats stats);
extern void NvwalConnectionEnd(void);

/* For anyone.  Slot 0 is the walreceiver's. */
extern int NvwalConnectionSlots(void);
extern NvwalConnection NvwalConnectionGet(int slot);

/* walsender.c, for the replication commands that set up a channel */
extern void NvwalSenderOffer(const NvwalSenderOps *offered_ops, NvwalSender *offered);
extern NvwalSender *NvwalSenderOffered(NvwalTransport transport);
extern void NvwalSenderAccepted(void);

#endif /* NVWAL_CONNECTIONS_H */
