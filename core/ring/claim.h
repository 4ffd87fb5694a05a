/*
 * claim.h
 *	  Ownership: whether a data directory may use a ring, and taking it.
 */
#ifndef NVWAL_CLAIM_H
#define NVWAL_CLAIM_H

#include "catalog/pg_control.h"
#include "core/ring/ring.h"
#include "core/ring/segments.h"

/* A data directory that no server is running on, and the ring that it wants. */
typedef struct NvwalClaim
{
	const char *data_directory;
	const ControlFileData *control;
	const NvwalSegments *segments; /* its pg_wal */
	const char *ring_path;
	uint64 capacity;
	bool emulate;

	/* Results */
	uint64 backup_label;	   /* for NvwalMarkDirectory() */
	XLogRecPtr recovered_from; /* the WAL that had to be drained, if any */
	XLogRecPtr recovered_to;
	bool shutdowns_unread; /* the device no longer says whether it kept that WAL */
} NvwalClaim;

extern bool NvwalClaimRing(NvwalRing *ring, NvwalClaim *claim, NvwalError *err);
extern bool NvwalClaimNoRing(const NvwalClaim *claim, NvwalError *err);
extern bool NvwalMarkDirectory(const NvwalRing *ring, const NvwalSegments *segments,
							   uint64 backup_label, NvwalError *err);
extern bool NvwalReleaseRing(const NvwalRing *ring, const NvwalSegments *segments, NvwalError *err);

/* For the programs that make a new data directory, or give up a ring */
extern bool NvwalOwnedElsewhere(const NvwalRing *ring, const char *data_directory);
extern bool NvwalCheckAdoption(const NvwalRing *ring, const char *data_directory,
							   uint64 system_identifier, NvwalError *err);
extern bool NvwalSetOwner(const NvwalRing *ring, const char *data_directory,
						  uint64 system_identifier, int segment_size, NvwalError *err);

#endif /* NVWAL_CLAIM_H */
