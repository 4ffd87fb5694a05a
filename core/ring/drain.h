/*
 * drain.h
 *	  Moving WAL from the ring to segment files.
 */
#ifndef NVWAL_DRAIN_H
#define NVWAL_DRAIN_H

#include "core/ring/ring.h"
#include "core/ring/segments.h"

extern bool NvwalDrainStep(const NvwalRing *ring, const NvwalSegments *segments, NvwalError *err);
extern bool NvwalDrainAll(const NvwalRing *ring, const NvwalSegments *segments, NvwalError *err);
extern bool NvwalRebase(const NvwalRing *ring, const NvwalSegments *segments, TimeLineID timeline,
						XLogRecPtr position, bool primary, NvwalError *err);

#endif /* NVWAL_DRAIN_H */
