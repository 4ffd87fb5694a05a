/*
 * watch.h
 *	  Noticing that someone has deleted, truncated or overwritten the ring.
 */
#ifndef NVWAL_RECEIVEWAL_WATCH_H
#define NVWAL_RECEIVEWAL_WATCH_H

#include "core/ring/ring.h"

extern void CatchRingFaults(const NvwalRing *ring);
extern bool RingIsIntact(const NvwalRing *ring);
extern void RequireIntactRing(const NvwalRing *ring);
extern bool RingIsDeleted(const NvwalRing *ring);

#endif /* NVWAL_RECEIVEWAL_WATCH_H */
