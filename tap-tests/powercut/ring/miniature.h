/*
 * miniature.h
 *	  Shrinks the megabyte to two pages, for everything in the explorer.
 *
 * The compiler reads this before each source file.  The ring's code is not
 * changed, but a whole machine now copies in microseconds, and a short history
 * wraps the ring and ends segments many times.
 */
#ifndef POWERCUT_MINIATURE_H
#define POWERCUT_MINIATURE_H

#include "postgres.h"

#include "access/xlog_internal.h"
#include "core/ring/format.h"

#undef NVWAL_MB
#define NVWAL_MB ((uint64) 2 * XLOG_BLCKSZ)
#undef WalSegMinSize
#define WalSegMinSize NVWAL_MB

StaticAssertDecl(sizeof(NvwalHeader) + NVWAL_RECORD_PAGE <= NVWAL_HEADER_SIZE,
				 "the header no longer fits");

/* This comes last, since its inline functions use the megabyte. */
#include "rdma/api.h"

#undef NVWAL_RDMA_MAX_BATCH
#define NVWAL_RDMA_MAX_BATCH ((size_t) XLOG_BLCKSZ)

#endif /* POWERCUT_MINIATURE_H */
