/*
 * claim.h
 *	  Taking a ring for a data directory, and letting go of it.
 */
#ifndef NVWAL_CLAIM_H
#define NVWAL_CLAIM_H

#include "core/ring/ownership.h"

extern bool NvwalClaimRing(NvwalRing *ring, NvwalClaim *claim, NvwalError *err);
extern bool NvwalFinishClaim(NvwalRing *ring, const NvwalClaim *claim, NvwalError *err);
extern bool NvwalRehearseClaim(NvwalClaim *claim, NvwalError *err);
extern NvwalMarker NvwalMarkerOf(const NvwalRing *ring, uint64 backup_label);
extern bool NvwalMarkDirectory(const NvwalRing *ring, const NvwalSegments *segments,
							   uint64 backup_label, NvwalError *err);
extern bool NvwalReleaseRing(const NvwalRing *ring, const NvwalSegments *segments, NvwalError *err);

/* For a base backup, which seals its ring only when it is complete */
extern bool NvwalSetOwner(const NvwalRing *ring, const char *data_directory,
						  uint64 system_identifier, int segment_size, NvwalError *err);

#endif /* NVWAL_CLAIM_H */
