/*
 * peek.h
 *	  Looking at a marker's ring without taking it.
 */
#ifndef NVWAL_PEEK_H
#define NVWAL_PEEK_H

#include "core/ring/marker.h"
#include "core/ring/ring.h"

extern bool NvwalPeekRing(NvwalRing *ring, const NvwalMarker *marker);

#endif /* NVWAL_PEEK_H */
