/*
 * continuity.h
 *	  Whether a ring's WAL follows on from that in the files.
 */
#ifndef NVWAL_CONTINUITY_H
#define NVWAL_CONTINUITY_H

#include "catalog/pg_control.h"
#include "core/ring/ring.h"
#include "core/ring/segments.h"

/* "control" may be NULL in the first. */
extern bool NvwalFilesAreBehind(const NvwalRing *ring, const NvwalSegments *segments,
								const ControlFileData *control);
extern bool NvwalFilesAreAhead(const NvwalRing *ring, const NvwalSegments *segments,
							   const ControlFileData *control);

#endif /* NVWAL_CONTINUITY_H */
