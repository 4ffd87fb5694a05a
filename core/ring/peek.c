/*
 * peek.c
 *	  Looking at a ring without taking it.
 */
#include "c.h"

#include "core/ring/header.h"
#include "core/ring/peek.h"

/*
 * Load the header of the ring at "path", if there is one, and close it again.
 * This may fail while a running server changes the header.
 */
bool
NvwalPeekAt(NvwalRing *ring, const char *path)
{
	NvwalError ignored;
	bool found;
	bool loaded =
		NvwalMediumOpen(&ring->medium, path, NVWAL_OPEN_EMULATE | NVWAL_OPEN_PEEK, &ignored) &&
		NvwalRingLoad(ring, &found, &ignored) && found;

	NvwalMediumClose(&ring->medium);
	return loaded;
}

/* The same, if it is the ring that the marker refers to. */
bool
NvwalPeekRingAt(NvwalRing *ring, const char *path, const NvwalMarker *marker)
{
	return NvwalPeekAt(ring, path) &&
		memcmp(ring->shared->state.token, marker->token, NVWAL_TOKEN_SIZE) == 0;
}
