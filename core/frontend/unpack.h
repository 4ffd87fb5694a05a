/*
 * unpack.h
 *	  Reading a WAL folder's file, which may be compressed.
 */
#ifndef NVWAL_UNPACK_H
#define NVWAL_UNPACK_H

#include "core/ring/error.h"

typedef struct NvwalUnpacked
{
	size_t length; /* of what is in the buffer, even after a failure */
	bool cut_off;  /* a compressed stream was read as far as it goes, and has no end */
} NvwalUnpacked;

extern bool NvwalUnpackFile(const char *path, char *buffer, size_t size, NvwalUnpacked *unpacked,
							NvwalError *err);

#endif /* NVWAL_UNPACK_H */
