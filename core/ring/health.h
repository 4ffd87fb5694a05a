/*
 * health.h
 *	  What the platform knows about losses that no checksum would show.
 *
 * Each check passes if the platform cannot tell.
 */
#ifndef NVWAL_HEALTH_H
#define NVWAL_HEALTH_H

#include "core/ring/ring.h"

extern NvwalShutdowns NvwalCountShutdowns(const NvwalMedium *medium);
extern bool NvwalShutdownsUnread(const NvwalRing *ring);
extern bool NvwalCheckShutdowns(const NvwalRing *ring, NvwalError *err);
extern bool NvwalCheckHeaderBlocks(const NvwalMedium *medium, NvwalError *err);
extern bool NvwalCheckRecordBlocks(const NvwalRing *ring, NvwalError *err);
extern bool NvwalCheckUndrainedBlocks(const NvwalRing *ring, NvwalError *err);
extern bool NvwalCheckNextBlocks(const NvwalRing *ring, NvwalError *err);
extern bool NvwalCheckFreeBlocks(const NvwalMedium *medium, uint64 capacity, NvwalError *err);

#endif /* NVWAL_HEALTH_H */
