/*
 * ring.h
 *	  The one ring that a command works on.
 */
#ifndef NVWALCTL_RING_H
#define NVWALCTL_RING_H

#include "core/ring/header.h"

extern NvwalRing *NewRing(void);
extern bool OpenRing(NvwalRing *ring, const char *path, int flags, NvwalError *err);
extern bool ReadRing(NvwalRing *ring, bool *found, NvwalError *err);
extern NvwalRing *LoadRing(const char *path, int flags);
extern bool RingIsHeld(const NvwalRing *ring);
extern NvwalSeam EndOfWal(const NvwalRing *ring);
extern void HideWalFrom(const NvwalRing *ring, XLogRecPtr position);
extern void OutputRing(const NvwalRing *ring);
extern void OutputRange(const char *ring_path, XLogRecPtr from, XLogRecPtr to);

static inline bool
RingIsLoaded(const NvwalRing *ring)
{
	return ring->capacity != 0;
}

static inline uint64
UndrainedBytes(const NvwalRing *ring)
{
	return NvwalRingDurable(ring) - NvwalRingDrained(ring);
}

#endif /* NVWALCTL_RING_H */
