/*
 * walreceiver.h
 *	  Putting RDMA under the walreceiver's stream; see walrecv/stream.c.
 */
#ifndef NVWAL_RDMA_WALRECEIVER_H
#define NVWAL_RDMA_WALRECEIVER_H

#include "core/ring/error.h"
#include "replication/walreceiver.h"

extern bool NvwalRdmaConnect(WalReceiverConn *conn, NvwalError *err);
extern void NvwalRdmaBegin(void);
extern int NvwalRdmaReceive(WalReceiverConn *conn, walrcv_receive_fn receive_from_socket,
							char **buffer, pgsocket *wait_fd);
extern void NvwalRdmaReplyWith(const char *message, int length);
extern void NvwalRdmaDisconnect(void);

#endif /* NVWAL_RDMA_WALRECEIVER_H */
