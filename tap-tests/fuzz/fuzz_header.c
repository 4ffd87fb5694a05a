/*
 * fuzz_header.c
 *	  Any header is either refused, or describes a ring that is safe to read.
 *
 * The medium is mapped read-only and ends at a page that is not mapped at all,
 * so a write to it, or a read beyond it, crashes.
 */
#include "postgres_fe.h"

#include <sys/mman.h>

#include "core/ring/header.h"
#include "tap-tests/fuzz/fuzz.h"

#define MEDIUM_SIZE (NVWAL_HEADER_SIZE + 2 * NVWAL_MB)

/* The input is a byte of options, and then the header without its gaps. */
#define FIX_CHECKSUMS 0x01 /* which no fuzzer would get right */
#define TRUNCATE_SHIFT 3   /* the high bits halve the medium that many times */

static void
fill_header(NvwalHeader *header, const uint8 *data, size_t size, bool fix_checksums)
{
	memset(header, 0, sizeof(*header));
	take(&data, &size, header, offsetof(NvwalHeader, version) + sizeof(header->version));
	take(&data, &size, &header->durable, sizeof(header->durable));
	take(&data, &size, &header->drained, sizeof(header->drained));
	for (int i = 0; i < 2; i++)
	{
		NvwalSeam *seam = &header->seams[i].seam;
		NvwalState *state = &header->slots[i].state;

		take(&data, &size, seam, sizeof(*seam));
		take(&data, &size, state, sizeof(*state));
		if (fix_checksums)
		{
			seam->crc = NvwalChecksum(seam, offsetof(NvwalSeam, crc));
			state->crc = NvwalChecksum(state, offsetof(NvwalState, crc));
		}
	}
}

static void
use_ring(const NvwalRing *ring)
{
	const NvwalShared *shared = ring->shared;
	char buffer[64];
	size_t length = sizeof(buffer);

	REQUIRE(NVWAL_HEADER_SIZE + ring->capacity <= ring->medium.length);
	REQUIRE(shared->drained <= shared->durable);
	REQUIRE(shared->durable - shared->drained <= ring->capacity);
	REQUIRE(shared->durable + ring->capacity > shared->durable);
	REQUIRE(shared->seam.sample_length <= NVWAL_MAX_SAMPLE);
	REQUIRE(strlen(shared->state.owner) < NVWAL_OWNER_SIZE);
	REQUIRE(NvwalRingRead(ring, shared->timeline, shared->drained, buffer, &length) ==
			(shared->drained < shared->durable));
}

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	static NvwalShared shared;
	static char *base;
	NvwalRing ring = {.medium.kind = NVWAL_MEDIUM_EMULATED, .shared = &shared};
	NvwalError err;
	bool found;

	if (size == 0)
		return 0;
	if (base == NULL)
	{
		base = mmap(NULL, 2 * MEDIUM_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		REQUIRE(base != MAP_FAILED && mprotect(base, MEDIUM_SIZE, PROT_READ) == 0);
	}
	mprotect(base, sizeof(NvwalHeader), PROT_READ | PROT_WRITE);
	fill_header((NvwalHeader *) base, data + 1, size - 1, data[0] & FIX_CHECKSUMS);
	mprotect(base, sizeof(NvwalHeader), PROT_READ);

	ring.medium.base = base;
	ring.medium.length = MEDIUM_SIZE >> (data[0] >> TRUNCATE_SHIFT);
	if (!NvwalRingLoad(&ring, &found, &err))
		REQUIRE(err.message[0] != '\0' && err.hint[0] != '\0');
	else if (found)
		use_ring(&ring);
	return 0;
}
