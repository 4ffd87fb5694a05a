/*
 * wire.h
 *	  PostgreSQL's two streaming messages that RDMA carries instead.
 *
 * The walsender and walreceiver go on making and reading these as they always
 * have; they are translated at the edge.
 */
#ifndef NVWAL_RDMA_WIRE_H
#define NVWAL_RDMA_WIRE_H

#include "lib/stringinfo.h"
#include "rdma/api.h"

#define NVWAL_WAL_MESSAGE 'w'	/* XLogData */
#define NVWAL_REPLY_MESSAGE 'r' /* standby status update */
#define NVWAL_WAL_HEADER_SIZE (1 + 3 * (int) sizeof(uint64))

extern NvwalRdmaBatch NvwalParseWAL(const char *message, int length);
extern void NvwalFormatEmptyWAL(const NvwalRdmaBatch *batch, StringInfo message);
extern NvwalRdmaReply NvwalParseReply(const char *message, int length);
extern void NvwalFormatReply(const NvwalRdmaReply *reply, StringInfo message);

#endif /* NVWAL_RDMA_WIRE_H */
