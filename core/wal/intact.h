/*
 * intact.h
 *	  Whether the undrained WAL of a crashed ring is what was written there.
 *
 * This is kept out of core/ring, to which WAL is only bytes.  A program that uses
 * it must be linked with xlogreader.o.
 */
#ifndef NVWAL_INTACT_H
#define NVWAL_INTACT_H

#include "core/ring/ring.h"
#include "core/ring/segments.h"

extern bool NvwalCheckWal(const NvwalRing *ring, const NvwalSegments *segments,
						  XLogRecPtr *intact_end, NvwalError *err);
extern bool NvwalCheckReceivedWal(const NvwalRing *ring, const NvwalSegments *segments,
								  XLogRecPtr *intact_end, NvwalError *err);

#endif /* NVWAL_INTACT_H */
