/*
 * load.c
 *	  Finding out what a medium holds, trusting none of it.
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "core/ring/header.h"
#include "core/ring/health.h"
#include "core/ring/persist.h"
#include "core/ring/records.h"
#include "utils/memutils.h"

#define BLANK_FRONT (NVWAL_HEADER_SIZE + NVWAL_DEFAULT_SIZE_MB * NVWAL_MB)
#define BLANK_SAMPLES 4096

static bool
damaged(const NvwalRing *ring, const char *problem, NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_DAMAGED, "ring \"%s\" is damaged", ring->medium.path);
	NvwalDetail(err, "%s", problem);
	return NvwalHint(err, NVWAL_LOSS_HINT);
}

static bool
too_new(const NvwalRing *ring, NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" has a format that this release does not know",
			  ring->medium.path);
	NvwalDetail(err, "Its format version is %u, and this release reads version %d.",
				NvwalRingHeader(ring)->version, NVWAL_FORMAT_VERSION);
	return NvwalHint(err, "Use the release of nvwal that wrote it.");
}

static bool
not_a_ring(const NvwalRing *ring, NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_REFUSED, "\"%s\" is not a ring, and is not blank",
			  ring->medium.path);
	return NvwalHint(err, "Check the path.  If nothing there is needed, %s.",
					 ring->medium.is_device ? "zero the device with \"daxio -z -o\""
											: "remove the file");
}

static bool
sample_is_sane(const NvwalSeam *seam)
{
	return seam->sample_length <= NVWAL_MAX_SAMPLE && seam->sample_start <= seam->position;
}

static bool
state_is_sane(const NvwalState *state)
{
	return state->capacity % NVWAL_MB == 0 && state->capacity >= NVWAL_MIN_SIZE_MB * NVWAL_MB &&
		state->capacity <= NVWAL_MAX_SIZE_MB * NVWAL_MB && IsValidWalSegSize(state->segment_size) &&
		memchr(state->owner, '\0', sizeof(state->owner)) != NULL &&
		(state->timeline == 0 || (state->flags & NVWAL_IN_USE)) &&
		(!(state->flags & NVWAL_RECORDS) ||
		 (state->timeline != 0 && !(state->flags & NVWAL_PRIMARY))) &&
		sample_is_sane(&state->high_water) && sample_is_sane(&state->primary_end);
}

static bool
load_positions(const NvwalRing *ring, NvwalError *err)
{
	const NvwalHeader *header = NvwalRingHeader(ring);
	NvwalShared *shared = ring->shared;

	if (header->durable < header->drained || header->durable - header->drained > ring->capacity ||
		header->durable > PG_UINT64_MAX - ring->capacity)
		return damaged(ring, "Its durable and drained positions contradict each other.", err);

	for (size_t i = 0; i < lengthof(header->seams); i++)
	{
		const NvwalSeam *seam = &header->seams[i].seam;

		if (NvwalSeamIsAt(seam, shared->state.generation, header->drained) &&
			seam->timeline == shared->state.timeline && sample_is_sane(seam))
		{
			shared->seam = *seam;
			shared->drained = header->drained;
			shared->durable = header->durable;
			shared->timeline = seam->timeline;
			return true;
		}
	}
	return damaged(ring, "Its drained position fails its checksum.", err);
}

/* Verifying the records reads WAL, so look for bad blocks in it first. */
static bool
load_records(const NvwalRing *ring, NvwalError *err)
{
	XLogRecPtr durable = NvwalRingDurable(ring);

	if (!NvwalCheckRecordBlocks(ring, err))
		return false;
	ring->shared->durable = NvwalRecordsReach(ring, durable);
	if (!NvwalCheckUndrainedBlocks(ring, err))
		return false;
	ring->shared->durable = NvwalRecordsEnd(ring, durable);
	return true;
}

static bool
load_header(NvwalRing *ring, NvwalError *err)
{
	const NvwalHeader *header = NvwalRingHeader(ring);
	NvwalState *state = &ring->shared->state;
	int slot;

	if (ring->medium.length >= offsetof(NvwalHeader, version) + sizeof(header->version) &&
		header->version != NVWAL_FORMAT_VERSION)
		return too_new(ring, err);
	if (ring->medium.length < NVWAL_HEADER_SIZE)
		return damaged(ring, "It has been truncated.", err);

	slot = NvwalCurrentSlot(header);
	if (slot < 0)
		return damaged(ring, "Both copies of its state fail their checksums.", err);
	*state = header->slots[slot].state;
	if (state->flags & ~NVWAL_KNOWN_FLAGS)
	{
		too_new(ring, err);
		return NvwalDetail(err, "It has the unknown flags 0x%X.",
						   state->flags & ~NVWAL_KNOWN_FLAGS);
	}
	if (!state_is_sane(state))
		return damaged(ring, "Its state holds impossible values.", err);
	if (ring->medium.length - NVWAL_HEADER_SIZE < state->capacity)
		return damaged(ring, "It has been truncated.", err);

	ring->capacity = state->capacity;
	if (state->timeline != 0 && !load_positions(ring, err))
		return false;
	if ((state->flags & NVWAL_RECORDS) && !load_records(ring, err))
		return false;

	/* What a killed process left unflushed must be durable before we act on it. */
	return NvwalPersist(&ring->medium, header, sizeof(*header), err);
}

/* A device may have terabytes, so beyond a ring of the default size it is only sampled. */
static bool
is_blank(const NvwalMedium *medium)
{
	size_t front = medium->is_device ? Min(medium->length, BLANK_FRONT) : medium->length;
	size_t step = Max((medium->length - front) / BLANK_SAMPLES, NVWAL_HEADER_PAGE);

	for (size_t end = medium->length; end > front; end -= Min(step, end))
	{
		if (!pg_memory_is_all_zeros(medium->base + end - NVWAL_HEADER_PAGE, NVWAL_HEADER_PAGE))
			return false;
	}
	return pg_memory_is_all_zeros(medium->base, front);
}

static uint64
magic_of(const NvwalRing *ring)
{
	return ring->medium.length >= sizeof(uint64) ? NvwalRingHeader(ring)->magic : 0;
}

/* A blank device that is to get a ring becomes an unfinished one, as a missing file is created. */
static void
reserve_device(const NvwalRing *ring)
{
	uint64 blank = 0;

	if ((ring->medium.flags & (NVWAL_OPEN_CREATE | NVWAL_OPEN_REHEARSE)) == NVWAL_OPEN_CREATE)
		__atomic_compare_exchange_n(&NvwalRingHeader(ring)->magic, &blank, NVWAL_MAGIC_UNFINISHED,
									false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

/*
 * Only a header of ours has a place for the lock.  The magic number must be durable
 * first, even if a killed process wrote it: the lock alone would pass for someone's data.
 */
static bool
lock_device(NvwalRing *ring, NvwalError *err)
{
	const NvwalHeader *header = NvwalRingHeader(ring);

	reserve_device(ring);
	if (header->magic == NVWAL_MAGIC_UNFINISHED)
		return NvwalPersist(&ring->medium, &header->magic, sizeof(header->magic), err) &&
			NvwalMediumLockDevice(&ring->medium, err);
	return header->magic != NVWAL_MAGIC || header->version != NVWAL_FORMAT_VERSION ||
		NvwalMediumLockDevice(&ring->medium, err);
}

/*
 * Read the header of the medium that "ring" has open into ring->shared,
 * changing nothing on the medium but to lock a device.  *found is false if the medium
 * is free for NvwalRingFormat(): all zeros, or an unfinished ring.
 */
bool
NvwalRingLoad(NvwalRing *ring, bool *found, NvwalError *err)
{
	NvwalMedium *medium = &ring->medium;
	uint64 magic;

	memset(ring->shared, 0, sizeof(*ring->shared));
	ring->capacity = 0;

	*found = false;
	if (!NvwalCheckHeaderBlocks(medium, err))
		return false;
	if (medium->length == 0)
		return true;
	if (magic_of(ring) == 0 &&
		!(NvwalCheckFreeBlocks(medium, medium->length, err) &&
		  (is_blank(medium) || not_a_ring(ring, err))))
		return false;

	/* Whoever held the lock may have changed the magic number. */
	if (medium->is_device && !lock_device(ring, err))
		return false;
	magic = magic_of(ring);
	*found = magic == NVWAL_MAGIC;
	if (*found)
		return load_header(ring, err);
	return magic == 0 || magic == NVWAL_MAGIC_UNFINISHED || not_a_ring(ring, err);
}

/*
 * Load the header of the ring at "path", if there is one, and close it again.
 * This takes no lock, and may fail while a running server changes the header.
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

/* Is it certain that there is no ring at "path"? */
bool
NvwalNothingAt(const char *path)
{
	NvwalShared shared;
	NvwalRing ring = {.shared = &shared};
	NvwalError err;
	bool found;
	bool blank;

	if (!NvwalMediumOpen(&ring.medium, path, NVWAL_OPEN_EMULATE | NVWAL_OPEN_PEEK, &err))
		return err.errnum == ENOENT;
	blank = NvwalRingLoad(&ring, &found, &err) && !found;
	NvwalMediumClose(&ring.medium);
	return blank;
}
