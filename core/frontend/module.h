/*
 * module.h
 *	  Loading the RDMA module into a client program.
 */
#ifndef NVWAL_MODULE_H
#define NVWAL_MODULE_H

#include "core/ring/error.h"

extern const void *NvwalLoadRdmaModule(const char *symbol, NvwalError *err);

#endif /* NVWAL_MODULE_H */
