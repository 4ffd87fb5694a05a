/*
 * header.c
 *	  Making and changing a ring's header, so that a crash at any step leaves
 *	  either the old meaning or the new one.
 */
#include "c.h"

#include "core/ring/header.h"
#include "core/ring/persist.h"

static bool
set_word(const NvwalRing *ring, uint64 *word, uint64 value, NvwalError *err)
{
	__atomic_store_n(word, value, __ATOMIC_RELAXED);
	return NvwalPersist(&ring->medium, word, sizeof(*word), err);
}

/*
 * Give up whatever the medium holds.  From here on it counts as blank, so the
 * rest of the header can be rewritten in any order.
 */
bool
NvwalRingDiscard(const NvwalRing *ring, NvwalError *err)
{
	/* This must be durable before any other byte of the header changes. */
	return set_word(ring, &NvwalRingHeader(ring)->magic, NVWAL_MAGIC_UNFINISHED, err);
}

/*
 * Start a new ring on the medium, whatever is there.  The caller then sets a
 * state, and can use the ring; but it counts as blank until NvwalRingSeal().
 */
bool
NvwalRingFormat(NvwalRing *ring, uint64 capacity, NvwalError *err)
{
	size_t length = NVWAL_HEADER_SIZE + capacity;
	NvwalHeader *header;
	char *rest;

	/* Grow first and shrink last, so that a lack of room changes nothing. */
	if (!NvwalMediumLockDevice(&ring->medium, err) ||
		!NvwalMediumResize(&ring->medium, Max(length, ring->medium.length), err) ||
		!NvwalRingDiscard(ring, err) || !NvwalMediumResize(&ring->medium, length, err))
		return false;

	memset(ring->shared, 0, sizeof(*ring->shared));
	ring->shared->state.capacity = ring->capacity = capacity;

	/* All but the magic number and the lock */
	header = NvwalRingHeader(ring);
	rest = (char *) (&header->holder + 1);
	memset(&header->version, 0, (char *) &header->holder - (char *) &header->version);
	memset(rest, 0, ring->medium.base + NVWAL_HEADER_SIZE - rest);
	header->version = NVWAL_FORMAT_VERSION;

	/*
	 * The version, and the end of any older state, must precede the seal.  The
	 * fence comes with the state that the caller sets in between.
	 */
	return NvwalFlush(&ring->medium, ring->medium.base, NVWAL_HEADER_SIZE, err);
}

bool
NvwalRingSeal(const NvwalRing *ring, NvwalError *err)
{
	/* The ring must be recognizable before a marker refers to it. */
	return set_word(ring, &NvwalRingHeader(ring)->magic, NVWAL_MAGIC, err);
}

/* Change the capacity of a ring that is not active.  This remaps it. */
bool
NvwalRingResize(NvwalRing *ring, uint64 capacity, NvwalError *err)
{
	size_t length = NVWAL_HEADER_SIZE + capacity;
	NvwalState state = ring->shared->state;

	Assert(state.timeline == 0);
	state.capacity = capacity;

	/* The state must never claim more than the medium has. */
	if (!NvwalMediumResize(&ring->medium, Max(length, ring->medium.length), err) ||
		!NvwalRingSetState(ring, &state, err))
		return false;
	ring->capacity = capacity;
	return NvwalMediumResize(&ring->medium, length, err);
}

/*
 * Replace the state.  Both slots get it, so that later damage to one cannot
 * bring back an older state, such as one that denies the WAL in the ring.
 *
 * 1. Write the slot that does not count.  Its checksum fails until it is whole,
 *	  and its higher sequence number then makes it count.
 * 2. Write the other slot.
 * 3. Publish the state, now that no crash can undo it.
 */
bool
NvwalRingSetState(const NvwalRing *ring, const NvwalState *state, NvwalError *err)
{
	NvwalHeader *header = NvwalRingHeader(ring);
	int spare = NvwalCurrentSlot(header) == 0 ? 1 : 0;
	NvwalState next = *state;

	next.sequence = ring->shared->state.sequence + 1;
	next.crc = NvwalChecksum(&next, offsetof(NvwalState, crc));

	for (int i = 0; i < 2; i++)
	{
		NvwalState *slot = &header->slots[spare ^ i].state;

		/* One slot must be whole and durable while the other is written. */
		*slot = next;
		if (!NvwalPersist(&ring->medium, slot, sizeof(*slot), err))
			return false;
	}
	ring->shared->state = next;
	return true;
}

/*
 * Move drained to seam->position.  WAL below it must be durable in pg_wal.
 *
 * 1. Write the seam beside the one that counts, which a crash may still need.
 * 2. Store the position.  This one word selects the new seam.
 * 3. Publish it, which lets writers reuse the space.
 */
bool
NvwalRingSetDrained(const NvwalRing *ring, const NvwalSeam *seam, NvwalError *err)
{
	NvwalHeader *header = NvwalRingHeader(ring);
	NvwalShared *shared = ring->shared;
	bool first_in_use = NvwalSeamIsAt(&header->seams[0].seam, seam->generation, header->drained);
	NvwalSeam *spare = &header->seams[first_in_use ? 1 : 0].seam;

	*spare = *seam;
	spare->crc = NvwalChecksum(spare, offsetof(NvwalSeam, crc));

	/*
	 * The seam must be durable before the position that selects it, and the
	 * position before anyone reuses the space behind it.
	 */
	if (!NvwalPersist(&ring->medium, spare, sizeof(*spare), err) ||
		!set_word(ring, &header->drained, seam->position, err))
		return false;
	shared->seam = *spare;
	__atomic_store_n(&shared->drained, seam->position, __ATOMIC_SEQ_CST);
	return true;
}

/*
 * Make an inactive ring ready for the WAL that follows "base".  If a data
 * directory is going to depend on that WAL, it must have its marker by now.
 *
 * 1. Set both positions.  Their seam is of a new generation, so that no seam of
 *	  an earlier range can pass for it.
 * 2. Set the state, whose timeline gives them meaning.
 * 3. Publish the timeline last, since readers look at it first.
 */
bool
NvwalRingActivate(const NvwalRing *ring, const NvwalSeam *base, bool primary, NvwalError *err)
{
	NvwalShared *shared = ring->shared;
	NvwalState state = shared->state;
	NvwalSeam seam = *base;

	Assert(state.timeline == 0);
	NvwalRingHeader(ring)->window = (NvwalWindow){0};
	shared->padded = InvalidXLogRecPtr;
	seam.generation = ++state.generation;
	state.timeline = seam.timeline;
	state.flags |= NVWAL_IN_USE;
	if (primary)
	{
		state.flags |= NVWAL_PRIMARY;
		memset(&state.high_water, 0, sizeof(state.high_water));
	}

	/* Both positions must be durable before the state that gives them meaning. */
	if (!NvwalRingSetDrained(ring, &seam, err) ||
		!set_word(ring, &NvwalRingHeader(ring)->durable, seam.position, err) ||
		!NvwalRingSetState(ring, &state, err))
		return false;

	__atomic_store_n(&shared->durable, seam.position, __ATOMIC_SEQ_CST);
	__atomic_store_n(&shared->timeline, state.timeline, __ATOMIC_SEQ_CST);
	return true;
}

/* Declare a fully drained ring empty.  Harmless if it is not active. */
bool
NvwalRingDeactivate(const NvwalRing *ring, NvwalError *err)
{
	NvwalShared *shared = ring->shared;
	NvwalState state = shared->state;
	const NvwalSeam *end = &shared->seam;

	if (state.timeline == 0)
		return true;
	Assert(NvwalRingDrained(ring) == NvwalRingDurable(ring));

	/* A standby's restarted stream begins further back, and may end before catching up. */
	if (state.flags & NVWAL_PRIMARY)
		state.primary_end = *end;
	else if (end->sample_length > 0 &&
			 (end->timeline != state.high_water.timeline ||
			  end->position > state.high_water.position))
		state.high_water = *end;

	/*
	 * Bytes followed by their own CRC add the same to an outer CRC whatever they
	 * are, so a slot that was torn around these seams would still verify.
	 */
	state.high_water.crc = state.primary_end.crc = 0;
	state.timeline = 0;
	state.flags &= ~(NVWAL_PRIMARY | NVWAL_RECORDS);
	if (!NvwalRingSetState(ring, &state, err))
		return false;

	/* In this order, a reader that sees the new generation sees no timeline. */
	__atomic_store_n(&shared->timeline, 0, __ATOMIC_SEQ_CST);
	__atomic_fetch_add(&shared->generation, 1, __ATOMIC_SEQ_CST);
	return true;
}

/* Record that a fully drained ring holds nothing that anyone needs. */
bool
NvwalRingMarkClean(const NvwalRing *ring, NvwalError *err)
{
	NvwalState state;

	if (!NvwalRingDeactivate(ring, err))
		return false;
	state = ring->shared->state;
	state.flags &= ~NVWAL_IN_USE;
	return NvwalRingSetState(ring, &state, err);
}

/*
 * The note of a running server's last failed drain
 *
 * The ring is the one place that needs no room on a disk and that nvwalctl can
 * read without a login.  The note is never flushed, and nothing depends on it.
 */

/* A reader takes no lock, and a writer is done in a moment. */
#define READ_ATTEMPTS 100

static pg_crc32c
checksum(const NvwalTrouble *trouble)
{
	return NvwalChecksum(trouble, offsetof(NvwalTrouble, crc));
}

static void
write_note(const NvwalRing *ring, NvwalTrouble *trouble)
{
	trouble->crc = checksum(trouble);
	NvwalRingHeader(ring)->trouble = *trouble;
}

void
NvwalNoteFailure(const NvwalRing *ring, const NvwalError *err, int64 time)
{
	NvwalTrouble trouble = {.time = time, .failing = true};

	strlcpy(trouble.message, err->message, sizeof(trouble.message));
	write_note(ring, &trouble);
}

void
NvwalNoteSuccess(const NvwalRing *ring)
{
	NvwalTrouble trouble = NvwalRingHeader(ring)->trouble;

	if (!trouble.failing)
		return;
	trouble.failing = false;
	write_note(ring, &trouble);
}

void
NvwalClearTrouble(const NvwalRing *ring)
{
	memset(&NvwalRingHeader(ring)->trouble, 0, sizeof(NvwalTrouble));
	NvwalRingHeader(ring)->distrusted = false;
}

/* All zeros if no drain has failed. */
NvwalTrouble
NvwalReadTrouble(const NvwalRing *ring)
{
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++)
	{
		NvwalTrouble trouble = *(volatile NvwalTrouble *) &NvwalRingHeader(ring)->trouble;

		if (trouble.time == 0)
			break;
		if (trouble.crc == checksum(&trouble) && trouble.message[sizeof(trouble.message) - 1] == 0)
			return trouble;
	}
	return (NvwalTrouble){0};
}
