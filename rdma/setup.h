/*
 * setup.h
 *	  Making an RDMA connection between two ends that share a secret.
 */
#ifndef NVWAL_RDMA_SETUP_H
#define NVWAL_RDMA_SETUP_H

#include <time.h>

#include "libpq-fe.h"
#include "rdma/link.h"

#define NVWAL_MAX_ADDRESS 256

/* A link has no time limits of its own. */
static inline int64
NvwalDeadline(long timeout_ms)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64) now.tv_sec * 1000 + now.tv_nsec / 1000000 + timeout_ms;
}

/* The receiver's commands on the socket */
extern bool NvwalRequestOffer(const NvwalReceiverHost *host, char *address, NvwalRdmaOffer *offer,
							  NvwalError *err);
extern bool NvwalRequestAccept(PGconn *conn, NvwalRdmaMethod method, NvwalError *err);
extern bool NvwalAwaitAccept(const NvwalReceiverHost *host, NvwalError *err);

/* The handshake over RDMA, which comes between the last two */
extern bool NvwalHandshakeAccept(NvwalLink *link, const uint8 *secret, NvwalWait wait,
								 NvwalMemoryKey *key, int *dropped, NvwalError *err);
extern bool NvwalHandshakeConnect(NvwalLink *link, const char *address, const NvwalRdmaOffer *offer,
								  NvwalWait wait, NvwalError *err);

#endif /* NVWAL_RDMA_SETUP_H */
