/*
 * peek.c
 *	  Looking at a marker's ring without taking it.
 */
#include "c.h"

#include "core/ring/header.h"
#include "core/ring/peek.h"

/*
 * Load the header of the ring that the marker refers to, if it is there, and
 * close it again.  This may fail while a running server changes the header.
 */
bool
NvwalPeekRing(NvwalRing *ring, const NvwalMarker *marker)
{
	NvwalError ignored;
	bool found;
	bool matches = NvwalMediumOpen(&ring->medium, marker->ring_path,
								   NVWAL_OPEN_EMULATE | NVWAL_OPEN_PEEK, &ignored) &&
		NvwalRingLoad(ring, &found, &ignored) && found &&
		memcmp(ring->shared->state.token, marker->token, NVWAL_TOKEN_SIZE) == 0;

	NvwalMediumClose(&ring->medium);
	return matches;
}
