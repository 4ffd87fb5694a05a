/*
 * persist.h
 *	  Making stores to a medium durable.
 *
 * Every local flush and fence goes through these three functions.  A store
 * is durable once it has been flushed, or made by NvwalCopy(), and the same
 * process has then called NvwalFence().  It may become durable sooner.
 *
 * They fail only on an ordinary file, where flushing is msync.
 */
#ifndef NVWAL_PERSIST_H
#define NVWAL_PERSIST_H

#include "core/ring/medium.h"

extern bool NvwalFlush(const NvwalMedium *medium, const void *address, size_t length,
					   NvwalError *err);
extern bool NvwalCopy(const NvwalMedium *medium, void *destination, const void *source,
					  size_t length, NvwalError *err);
extern void NvwalFence(const NvwalMedium *medium);

static inline bool
NvwalPersist(const NvwalMedium *medium, const void *address, size_t length, NvwalError *err)
{
	if (!NvwalFlush(medium, address, length, err))
		return false;
	NvwalFence(medium);
	return true;
}

#endif /* NVWAL_PERSIST_H */
