/*
 * ownership.h
 *	  Whether a data directory may use a ring.
 */
#ifndef NVWAL_OWNERSHIP_H
#define NVWAL_OWNERSHIP_H

#include "catalog/pg_control.h"
#include "core/ring/marker.h"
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

/* What a data directory says about its ring. */
typedef struct NvwalDirectory
{
	uint64 backup_label; /* hash of its backup_label, or 0 */
	bool restored;		 /* that label is new, so any marker is someone else's */
	bool needs_ring;	 /* it has a marker of its own */
	NvwalMarker marker;
} NvwalDirectory;

extern bool NvwalExamineDirectory(const NvwalClaim *claim, NvwalDirectory *directory,
								  NvwalError *err);

/* For a directory that needs its ring */
extern bool NvwalRingIsMissing(const NvwalClaim *claim, const NvwalMarker *marker, NvwalError *err);
extern bool NvwalCheckResumption(NvwalRing *ring, const NvwalClaim *claim,
								 const NvwalMarker *marker, NvwalError *err);

/* For one that does not */
extern bool NvwalCheckTakeover(NvwalRing *ring, const NvwalClaim *claim, bool restored, bool *reuse,
							   NvwalError *err);

/* About a ring that is loaded */
extern bool NvwalSameDirectory(const char *a, const char *b);
extern bool NvwalOwnedElsewhere(const NvwalRing *ring, const char *data_directory);
extern bool NvwalCheckAdoption(const NvwalRing *ring, const char *data_directory,
							   uint64 system_identifier, NvwalError *err);

#endif /* NVWAL_OWNERSHIP_H */
