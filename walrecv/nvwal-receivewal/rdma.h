/*
 * rdma.h
 *	  Receiving over RDMA, through the walreceiver's module.
 */
#ifndef NVWAL_RECEIVEWAL_RDMA_H
#define NVWAL_RECEIVEWAL_RDMA_H

#include "libpq-fe.h"
#include "rdma/api.h"

/* Each reports its own failure. */
extern bool RdmaConnect(PGconn *server, const NvwalRing *ring);
extern bool RdmaIsConnected(void);
extern int RdmaDescriptor(void);
extern NvwalRdmaResult RdmaReceive(PGconn *server);
extern bool RdmaReply(XLogRecPtr durable, int64 now);
extern void RdmaDisconnect(void);

#endif /* NVWAL_RECEIVEWAL_RDMA_H */
