/*
 * compress.h
 *	  Compressing a finished segment.
 */
#ifndef NVWAL_RECEIVEWAL_COMPRESS_H
#define NVWAL_RECEIVEWAL_COMPRESS_H

#include "core/ring/segments.h"

extern bool CompressSegment(const NvwalSegments *segments, const char *name, const char *partial,
							NvwalError *err);

#endif /* NVWAL_RECEIVEWAL_COMPRESS_H */
