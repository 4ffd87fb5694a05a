/*
 * lanes.c
 *	  The medium under test, and the pattern that is written to it.
 */
#include "postgres_fe.h"

#include "common/hashfn.h"
#include "core/ring/health.h"
#include "core/ring/persist.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/selftest/selftest.h"
#include "tools/nvwalctl/steps.h"

/* Even a clean ring is some server's. */
void
RefuseRing(const NvwalRing *ring)
{
	Decline(psprintf("\"%s\" is not blank", ring->medium.path),
			psprintf("It holds the ring of \"%s\".", ring->shared->state.owner),
			"Test another medium.  If no server needs that ring, \"nvwalctl discard --nvwal-path\" "
			"gives it up.");
}

/* Lock a blank medium as a server would, and make room on it for the lanes. */
NvwalRing *
TakeMedium(const char *path, const Arguments *arguments)
{
	int flags = NVWAL_OPEN_CREATE | (arguments->emulate ? NVWAL_OPEN_EMULATE : 0) |
		(arguments->memory ? NVWAL_OPEN_MEMORY : 0);
	NvwalRing *ring = NewRing();
	NvwalError err;
	bool found = false;

	if (NvwalCheckPlace(path, NULL, &err) && NvwalMediumOpen(&ring->medium, path, flags, &err) &&
		NvwalRingLoad(ring, &found, &err))
	{
		if (found)
			RefuseRing(ring);
		if (NvwalCheckFreeBlocks(&ring->medium, LANES_SIZE, &err) &&
			NvwalRingFormat(ring, LANES_SIZE, &err))
			return ring;
	}
	NvwalMediumAbandon(&ring->medium);
	Fail(&err);
}

/* TCP has one lane and RDMA the other, so that one power cut can test both. */
const NvwalRing *
FindLane(Lane *lane, const NvwalRing *whole, Way way)
{
	*lane = (Lane){.ring = {whole->medium, LANE_CAPACITY, &lane->shared}};
	lane->ring.medium.base = NvwalRingData(whole) + (way == WAY_TCP ? 0 : LANES_SIZE / 2);
	lane->shared.state.flags = way == WAY_DIRECT_WRITE ? NVWAL_RECORDS : 0;
	return &lane->ring;
}

/* A lane is never drained, so that word of its header is free to name the run. */
const NvwalRing *
EmptyLane(Lane *lane, const NvwalRing *whole, Way way, uint64 seed)
{
	const NvwalRing *ring = FindLane(lane, whole, way);
	size_t length = NVWAL_HEADER_SIZE + LANE_CAPACITY;
	NvwalError err;

	memset(ring->medium.base, 0, length);
	NvwalRingHeader(ring)->drained = seed;

	/* An earlier run's position and records must be gone before this one acknowledges any. */
	if (!NvwalPersist(&ring->medium, ring->medium.base, length, &err))
		Fail(&err);
	return ring;
}

bool
LaneIsOf(const NvwalRing *ring, uint64 seed)
{
	return NvwalRingHeader(ring)->drained == seed;
}

/* No other lap or run has the same word at the same place. */
static uint64
word_at(uint64 seed, XLogRecPtr position)
{
	return murmurhash64(seed + position);
}

/* Positions and lengths are multiples of a word. */
void
FillPattern(char *buffer, uint64 seed, XLogRecPtr start, size_t length)
{
	for (size_t offset = 0; offset < length; offset += sizeof(uint64))
	{
		uint64 word = word_at(seed, start + offset);

		memcpy(buffer + offset, &word, sizeof(word));
	}
}

/* A word that differs anywhere counts whole. */
uint64
CountWrongBytes(const NvwalRing *ring, uint64 seed, XLogRecPtr start, XLogRecPtr end)
{
	uint64 wrong = 0;

	for (XLogRecPtr position = start; position < end; position += sizeof(uint64))
	{
		if (*(const uint64 *) NvwalRingAddress(ring, position) != word_at(seed, position))
			wrong += sizeof(uint64);
	}
	return wrong;
}
