/*
 * header.h
 *	  Reading, making and changing a ring's header.
 */
#ifndef NVWAL_HEADER_H
#define NVWAL_HEADER_H

#include "core/ring/marker.h"
#include "core/ring/ring.h"

/* Reading, in load.c */
extern bool NvwalRingLoad(NvwalRing *ring, bool *found, NvwalError *err);
extern bool NvwalNothingAt(const char *path);
extern bool NvwalPeekAt(NvwalRing *ring, const char *path);
extern bool NvwalPeekRingAt(NvwalRing *ring, const char *path, const NvwalMarker *marker);

/* Making */
extern bool NvwalRingFormat(NvwalRing *ring, uint64 capacity, NvwalError *err);
extern bool NvwalRingSeal(const NvwalRing *ring, NvwalError *err);
extern bool NvwalRingDiscard(const NvwalRing *ring, NvwalError *err);

/* Changing */
extern bool NvwalRingResize(NvwalRing *ring, uint64 capacity, NvwalError *err);
extern bool NvwalRingSetState(const NvwalRing *ring, const NvwalState *state, NvwalError *err);
extern bool NvwalRingSetDrained(const NvwalRing *ring, const NvwalSeam *seam, NvwalError *err);
extern bool NvwalRingActivate(const NvwalRing *ring, const NvwalSeam *base, bool primary,
							  NvwalError *err);
extern bool NvwalRingDeactivate(const NvwalRing *ring, NvwalError *err);
extern bool NvwalRingMarkClean(const NvwalRing *ring, NvwalError *err);

/* The note of a failed drain.  Anyone may read it, and whoever may drain may write it. */
extern void NvwalNoteFailure(const NvwalRing *ring, const NvwalError *err, int64 time);
extern void NvwalNoteSuccess(const NvwalRing *ring);
extern void NvwalClearTrouble(const NvwalRing *ring);
extern NvwalTrouble NvwalReadTrouble(const NvwalRing *ring);

static inline bool
NvwalStateIsIntact(const NvwalState *state)
{
	return state->crc == NvwalChecksum(state, offsetof(NvwalState, crc));
}

static inline bool
NvwalSeamIsAt(const NvwalSeam *seam, uint64 generation, XLogRecPtr position)
{
	return seam->generation == generation && seam->position == position &&
		seam->crc == NvwalChecksum(seam, offsetof(NvwalSeam, crc));
}

/* Which of the header's two copies of the state counts, or -1 if neither. */
static inline int
NvwalCurrentSlot(const NvwalHeader *header)
{
	const NvwalState *first = &header->slots[0].state;
	const NvwalState *second = &header->slots[1].state;

	if (!NvwalStateIsIntact(second))
		return NvwalStateIsIntact(first) ? 0 : -1;
	return NvwalStateIsIntact(first) && first->sequence >= second->sequence ? 0 : 1;
}

#endif /* NVWAL_HEADER_H */
