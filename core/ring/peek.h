/*
 * peek.h
 *	  Looking at a ring without taking it.
 */
#ifndef NVWAL_PEEK_H
#define NVWAL_PEEK_H

#include "core/ring/marker.h"
#include "core/ring/ring.h"

extern bool NvwalPeekAt(NvwalRing *ring, const char *path);
extern bool NvwalPeekRingAt(NvwalRing *ring, const char *path, const NvwalMarker *marker);

#endif /* NVWAL_PEEK_H */
