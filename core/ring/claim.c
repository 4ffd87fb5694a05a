/*
 * claim.c
 *	  Taking a ring for a data directory, and letting go of it.
 *
 * Nothing is written until rules.c has given its verdict.
 */
#include "postgres.h"

#include <limits.h>

#include "core/ring/claim.h"
#include "core/ring/drain.h"
#include "core/ring/header.h"
#include "core/ring/health.h"
#include "core/ring/ownership.h"

/* If a bad block caused the crash, it lies in the part that holds no WAL. */
static bool
check_rest_of_ring(const NvwalRing *ring, const NvwalClaim *claim, NvwalError *err)
{
	return NvwalCheckNextBlocks(ring, err) &&
		NvwalCheckFreeBlocks(&ring->medium, claim->capacity, err);
}

static void
note_undrained(const NvwalRing *ring, NvwalClaim *claim)
{
	claim->recovered_timeline = NvwalRingTimeline(ring);
	claim->recovered_from = NvwalRingDrained(ring);
	claim->recovered_to = NvwalRingDurable(ring);
	claim->shutdowns_unread = NvwalShutdownsUnread(ring);
}

/* Record a new owner, with a new token, in a ring that is not active. */
bool
NvwalSetOwner(const NvwalRing *ring, const char *data_directory, uint64 system_identifier,
			  int segment_size, NvwalError *err)
{
	NvwalState state = ring->shared->state;
	char owner[PATH_MAX];

	if (realpath(data_directory, owner) == NULL)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not resolve path \"%s\": %m",
						 data_directory);
	if (!pg_strong_random(state.token, sizeof(state.token)))
		return NvwalFail(err, NVWAL_ERROR_REFUSED, "could not generate a random token");

	memset(state.owner, 0, sizeof(state.owner));
	strlcpy(state.owner, owner, sizeof(state.owner));
	state.system_identifier = system_identifier;
	state.segment_size = segment_size;
	state.file = ring->medium.id;
	memset(&state.primary_end, 0, sizeof(state.primary_end));
	state.shutdowns = NvwalCountShutdowns(&ring->medium);
	return NvwalRingSetState(ring, &state, err);
}

/*
 * Give a clean ring a new token, so that no older copy of a marker matches it.
 *
 * 1. Remove the marker: a crash must not leave one with the wrong token.
 * 2. Set the state, with the new token and owner.
 * 3. Seal.  A new ring counts as blank until then, since it had no valid state.
 */
static bool
renew(const NvwalRing *ring, const NvwalClaim *claim, NvwalError *err)
{
	NvwalSeam *high_water = &ring->shared->state.high_water;

	/* An earlier owner's high-water mark says nothing about this directory. */
	if (claim->says.restored || !NvwalSegmentsHold(claim->segments, high_water))
		memset(high_water, 0, sizeof(*high_water));

	return NvwalMarkerRemove(claim->segments->directory, err) &&
		NvwalSetOwner(ring, claim->data_directory, claim->system_identifier,
					  claim->segments->segment_size, err) &&
		NvwalRingSeal(ring, err);
}

/*
 * Get the WAL out of the directory's own ring, and go on to use it.
 *
 * 1. Drain and release it.  After that, no failure can cost any WAL.
 * 2. Look for bad blocks in the rest of it, before step 4 lets WAL in.
 * 3. Resize it.  That moves every position, so the ring must be empty.
 * 4. Renew it.
 */
bool
NvwalFinishClaim(NvwalRing *ring, const NvwalClaim *claim, NvwalError *err)
{
	return NvwalReleaseRing(ring, claim->segments, err) && check_rest_of_ring(ring, claim, err) &&
		NvwalRingResize(ring, claim->capacity, err) && renew(ring, claim, err);
}

static bool
carry_out(NvwalVerdict verdict, NvwalRing *ring, NvwalClaim *claim, NvwalError *err)
{
	if (verdict == NVWAL_GO_WITHOUT)
		return !claim->says.stale_marker || NvwalMarkerRemove(claim->segments->directory, err);
	if (verdict == NVWAL_GO_DRAIN)
	{
		note_undrained(ring, claim);
		claim->unfinished = claim->drains_later;
		return claim->unfinished || NvwalFinishClaim(ring, claim, err);
	}
	return (verdict == NVWAL_GO_FORMAT ? NvwalRingFormat(ring, claim->capacity, err)
									   : NvwalRingResize(ring, claim->capacity, err)) &&
		renew(ring, claim, err);
}

static bool
examine_for_start(NvwalClaim *claim, NvwalError *err)
{
	const char *data_directory = claim->control != NULL ? claim->data_directory : NULL;

	claim->facts |= NVWAL_FACT_STARTS;
	return (claim->ring_path == NULL || NvwalCheckPlace(claim->ring_path, data_directory, err)) &&
		NvwalExamineDirectory(claim, err);
}

/* The marker has said it so far, so this must be durable before the marker goes. */
static bool
record_forgetting(const NvwalClaim *claim, NvwalError *err)
{
	const char *directory = claim->segments->directory;

	return !claim->says.forgets ||
		(NvwalSetForgotten(directory, err) &&
		 (claim->control == NULL || NvwalForbidLeading(directory, err)));
}

/*
 * Take the ring for a directory, or see that it can do without one.  On success
 * the files hold all the WAL there is, and the ring is clean and of the wanted
 * capacity; unless the claim is unfinished.
 *
 * 1. Examine the directory.  One that needs its old ring must not get a new file.
 * 2. Lock the ring, and then judge it, so that the facts cannot change.
 * 3. Carry out the verdict.  This is the first step that changes a ring or a marker.
 *
 * The caller zeroes "ring" before its first use, and provides ring->shared.
 */
bool
NvwalClaimRing(NvwalRing *ring, NvwalClaim *claim, NvwalError *err)
{
	NvwalVerdict verdict;

	if (!examine_for_start(claim, err))
		return false;
	verdict = NvwalJudgeRing(ring, claim, NVWAL_OPEN_CREATE, err);
	if (!NvwalIsRefusal(verdict) && record_forgetting(claim, err) &&
		carry_out(verdict, ring, claim, err))
	{
		ring->medium.created = false;
		return true;
	}

	/* The source's ring may have left no room for a second. */
	if (!NvwalIsRefusal(verdict) && claim->says.restored && NvwalIsOutOfRoom(err))
		NvwalOfferToSeparate(claim, err);
	if (claim->ring_path != NULL)
		NvwalMediumAbandon(&ring->medium);
	return false;
}

/* Only after the drain is it true that such a ring holds nothing. */
static bool
rehearse_resumption(const NvwalRing *ring, NvwalClaim *claim, NvwalError *err)
{
	note_undrained(ring, claim);
	if (check_rest_of_ring(ring, claim, err))
		return true;
	NvwalDetail(err, "Its undrained WAL is whole, and is nowhere else.");
	return NvwalHint(err, "Run \"nvwalctl drain\".  Then nothing is lost by replacing the ring.");
}

/* Fail as NvwalClaimRing() would, short of an I/O error; but change and lock nothing. */
bool
NvwalRehearseClaim(NvwalClaim *claim, NvwalError *err)
{
	NvwalShared shared;
	NvwalRing ring = {.medium.fd = -1, .shared = &shared};
	NvwalVerdict verdict;
	bool ok;

	if (!examine_for_start(claim, err))
		return false;
	verdict = NvwalJudgeRing(&ring, claim, NVWAL_OPEN_CREATE | NVWAL_OPEN_REHEARSE, err);
	ok = verdict == NVWAL_GO_WITHOUT ||
		(!NvwalIsRefusal(verdict) &&
		 (verdict != NVWAL_GO_DRAIN || rehearse_resumption(&ring, claim, err)) &&
		 NvwalMediumCheckRoom(&ring.medium, NVWAL_HEADER_SIZE + claim->capacity, err));
	NvwalMediumClose(&ring.medium);
	return ok;
}

/* The marker of a directory that uses this ring, and is not exposed */
NvwalMarker
NvwalMarkerOf(const NvwalRing *ring, uint64 backup_label)
{
	NvwalMarker marker = {.backup_label = backup_label, .memory = NvwalRingIsMemory(ring)};

	memcpy(marker.token, ring->shared->state.token, NVWAL_TOKEN_SIZE);
	strlcpy(marker.ring_path, ring->medium.path, sizeof(marker.ring_path));
	return marker;
}

/*
 * Create the directory's marker, unless the ring is already in use.  This must
 * be durable before the ring is activated.
 */
bool
NvwalMarkDirectory(const NvwalRing *ring, const NvwalSegments *segments, uint64 backup_label,
				   NvwalError *err)
{
	NvwalMarker marker = NvwalMarkerOf(ring, backup_label);

	return (ring->shared->state.flags & NVWAL_IN_USE) ||
		NvwalMarkerCreate(segments->directory, &marker, err);
}

/*
 * Drain a ring that nobody is writing to, and let the directory do without it.
 *
 * 1. Drain.
 * 2. Mark the ring clean.  From here on another directory may take it.
 * 3. Remove the marker.  Without one, a ring that is still in use is refused.
 */
bool
NvwalReleaseRing(const NvwalRing *ring, const NvwalSegments *segments, NvwalError *err)
{
	return NvwalDrainAll(ring, segments, err) && NvwalRingMarkClean(ring, err) &&
		NvwalMarkerRemove(segments->directory, err);
}
