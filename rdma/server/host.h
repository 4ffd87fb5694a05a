/*
 * host.h
 *	  Loading the RDMA module into a server process, and waiting on its behalf.
 */
#ifndef NVWAL_RDMA_HOST_H
#define NVWAL_RDMA_HOST_H

#include "rdma/api.h"

extern const void *NvwalLoadRdmaModule(const char *symbol, NvwalError *err);
extern void NvwalRdmaSleep(int fd, long timeout_ms);

#endif /* NVWAL_RDMA_HOST_H */
