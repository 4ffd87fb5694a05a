/*
 * drainer.h
 *	  The thread that drains while WAL streams in.
 */
#ifndef NVWAL_RECEIVEWAL_DRAINER_H
#define NVWAL_RECEIVEWAL_DRAINER_H

#include "core/ring/ring.h"

/* All of these are for the main thread. */
extern void StartDrainer(const NvwalRing *ring);
extern void NudgeDrainer(void);
extern void AwaitRoom(void);
extern bool DrainerWantsNewRing(void);
extern void StopDrainer(void);

#endif /* NVWAL_RECEIVEWAL_DRAINER_H */
