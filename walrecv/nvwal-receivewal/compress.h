/*
 * compress.h
 *	  Writing and reading compressed segments.
 */
#ifndef NVWAL_RECEIVEWAL_COMPRESS_H
#define NVWAL_RECEIVEWAL_COMPRESS_H

#include "core/ring/error.h"

extern bool CompressSegment(const char *name, const char *wal, size_t length, bool finished,
							NvwalError *err);
extern bool ReadUnpacked(const char *path, char *buffer, size_t size, size_t *length);

#endif /* NVWAL_RECEIVEWAL_COMPRESS_H */
