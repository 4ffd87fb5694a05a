/*
 * handshake.h
 *	  Making an RDMA connection between two ends that share a secret.
 */
#ifndef NVWAL_RDMA_HANDSHAKE_H
#define NVWAL_RDMA_HANDSHAKE_H

#include "rdma/link.h"

extern bool NvwalHandshakeAccept(NvwalLink *link, const uint8 *secret, NvwalRdmaWait wait,
								 NvwalMemoryKey *key, int *dropped, NvwalError *err);
extern bool NvwalHandshakeConnect(NvwalLink *link, const char *address, const NvwalRdmaOffer *offer,
								  NvwalRdmaWait wait, NvwalError *err);

#endif /* NVWAL_RDMA_HANDSHAKE_H */
