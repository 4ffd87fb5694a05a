/*
 * connections.h
 *	  What each physical replication stream really runs over, and has carried.
 */
#ifndef NVWAL_CONNECTIONS_H
#define NVWAL_CONNECTIONS_H

#include "rdma/api.h"

typedef struct NvwalConnection
{
	pid_t pid; /* 0 if there is no stream */
	bool sending;
	bool rdma;
	NvwalRdmaStats stats;	   /* over TCP, only wal_bytes */
	char fallback_reason[256]; /* why prefer_rdma is using TCP, or empty */
} NvwalConnection;

extern Size NvwalConnectionsShmemSize(void);
extern void NvwalConnectionsShmemInit(void);

/* For a walsender or the walreceiver, about its own stream */
extern void NvwalConnectionBegin(const NvwalRdmaStats *rdma, const char *fallback_reason);
extern void NvwalConnectionCountTcp(uint64 wal_bytes);
extern void NvwalConnectionUpdate(NvwalRdmaStats stats);
extern void NvwalConnectionEnd(void);

/* For anyone.  Slot 0 is the walreceiver's. */
extern int NvwalConnectionSlots(void);
extern NvwalConnection NvwalConnectionGet(int slot);

#endif /* NVWAL_CONNECTIONS_H */
