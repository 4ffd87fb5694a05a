/*
 * request.h
 *	  Asking for RDMA on the ordinary replication connection.
 */
#ifndef NVWAL_RDMA_REQUEST_H
#define NVWAL_RDMA_REQUEST_H

#include "libpq-fe.h"
#include "rdma/api.h"

#define NVWAL_MAX_ADDRESS 256

extern bool NvwalRequestOffer(PGconn *conn, NvwalRdmaWait wait, char *address,
							  NvwalRdmaOffer *offer, NvwalError *err);
extern bool NvwalRequestAccept(PGconn *conn, bool direct_write, NvwalError *err);
extern bool NvwalAwaitAccept(PGconn *conn, NvwalRdmaWait wait, NvwalError *err);

#endif /* NVWAL_RDMA_REQUEST_H */
