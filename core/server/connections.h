/*
 * connections.h
 *	  What each physical replication stream really runs over, and has carried.
 */
#ifndef NVWAL_CONNECTIONS_H
#define NVWAL_CONNECTIONS_H

typedef struct NvwalConnection
{
	pid_t pid; /* 0 if there is no stream */
	bool sending;
	bool rdma;
	uint64 wal_bytes;
	uint64 rdma_batches;
	uint64 rdma_acks;
	char fallback_reason[256]; /* why prefer_rdma is using TCP, or empty */
} NvwalConnection;

extern Size NvwalConnectionsShmemSize(void);
extern void NvwalConnectionsShmemInit(void);

/* For a walsender or the walreceiver, about its own stream */
extern void NvwalConnectionBegin(bool rdma, const char *fallback_reason);
extern void NvwalConnectionCount(uint64 wal_bytes, int rdma_batches, int rdma_acks);
extern void NvwalConnectionEnd(void);

/* For anyone.  Slot 0 is the walreceiver's. */
extern int NvwalConnectionSlots(void);
extern NvwalConnection NvwalConnectionGet(int slot);

#endif /* NVWAL_CONNECTIONS_H */
