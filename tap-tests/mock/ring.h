/*
 * ring.h
 *	  A standby's ring in ordinary memory, with no files behind it.
 */
#ifndef MOCK_RING_H
#define MOCK_RING_H

#include "core/ring/ring.h"

#define MOCK_CAPACITY (NVWAL_MIN_SIZE_MB * NVWAL_MB)

extern NvwalRing *ResetMockRing(XLogRecPtr start);
extern void DrainMockRing(void);
extern void PutRecord(int slot, NvwalRecord record);

#endif /* MOCK_RING_H */
