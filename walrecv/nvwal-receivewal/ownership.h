/*
 * ownership.h
 *	  Whether the folder may use a ring.
 */
#ifndef NVWAL_RECEIVEWAL_OWNERSHIP_H
#define NVWAL_RECEIVEWAL_OWNERSHIP_H

#include "core/ring/marker.h"
#include "core/ring/ring.h"

extern bool AdviseOnLoss(const char *remedy, NvwalError *err);
extern bool LoadMarkedRing(NvwalRing *ring, const char *path, const NvwalMarker *marker,
						   NvwalError *err);
extern bool CheckMarkedRing(const NvwalRing *ring, const NvwalMarker *marker, NvwalError *err);
extern bool CheckClean(const NvwalRing *ring, NvwalError *err);
extern bool CheckAdoption(const NvwalRing *ring, uint64 system_identifier, NvwalError *err);
extern bool CheckCluster(const NvwalRing *ring, uint64 system_identifier, NvwalError *err);

#endif /* NVWAL_RECEIVEWAL_OWNERSHIP_H */
