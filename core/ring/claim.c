/*
 * claim.c
 *	  Taking a ring for a data directory, and letting go of it.
 *
 * Nothing is written until every check of ownership.c has passed.
 */
#include "postgres.h"

#include <limits.h>

#include "core/ring/claim.h"
#include "core/ring/drain.h"
#include "core/ring/header.h"
#include "core/ring/health.h"

/* A server that restarts after a crash still has the medium open and locked. */
static bool
open_medium(NvwalRing *ring, const NvwalClaim *claim, int flags, NvwalError *err)
{
	return ring->medium.base != NULL ||
		NvwalMediumOpen(&ring->medium, claim->ring_path,
						flags | (claim->emulate ? NVWAL_OPEN_EMULATE : 0), err);
}

/* The directory has a marker: find its ring, and get the WAL out. */
static bool
resume(NvwalRing *ring, NvwalClaim *claim, const NvwalMarker *marker, NvwalError *err)
{
	if (!open_medium(ring, claim, 0, err))
		return err->errnum == ENOENT ? NvwalRingIsMissing(claim, marker, err) : false;
	if (!NvwalCheckResumption(ring, claim, marker, err))
		return false;

	claim->recovered_from = NvwalRingDrained(ring);
	claim->recovered_to = NvwalRingDurable(ring);
	claim->shutdowns_unread = NvwalShutdownsUnread(ring);
	return NvwalReleaseRing(ring, claim->segments, err) && NvwalCheckNextBlocks(ring, err);
}

static bool
adopt(NvwalRing *ring, const NvwalClaim *claim, bool restored, bool *reuse, NvwalError *err)
{
	return open_medium(ring, claim, NVWAL_OPEN_CREATE, err) &&
		NvwalCheckTakeover(ring, claim, restored, reuse, err);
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
 * The marker goes first: a crash must not leave one with the wrong token.
 */
static bool
renew(const NvwalRing *ring, const NvwalClaim *claim, bool restored, NvwalError *err)
{
	NvwalSeam *high_water = &ring->shared->state.high_water;

	/* An earlier owner's high-water mark says nothing about this directory. */
	if (restored || !NvwalSegmentsHold(claim->segments, high_water))
		memset(high_water, 0, sizeof(*high_water));

	return NvwalMarkerRemove(claim->segments->directory, err) &&
		NvwalSetOwner(ring, claim->data_directory, claim->control->system_identifier,
					  claim->segments->segment_size, err) &&
		NvwalRingSeal(ring, err);
}

/*
 * Take the ring for a data directory.  On success pg_wal holds all the WAL
 * there is, and the ring is clean and of the wanted capacity.
 *
 * The caller zeroes "ring" before its first use, and provides ring->shared.
 */
bool
NvwalClaimRing(NvwalRing *ring, NvwalClaim *claim, NvwalError *err)
{
	NvwalDirectory directory;
	bool reuse = true;

	if (!NvwalExamineDirectory(claim, &directory, err))
		return false;
	claim->backup_label = directory.backup_label;

	if ((directory.needs_ring ? resume(ring, claim, &directory.marker, err)
							  : adopt(ring, claim, directory.restored, &reuse, err)) &&
		NvwalCheckFreeBlocks(&ring->medium, claim->capacity, err) &&
		(reuse ? NvwalRingResize(ring, claim->capacity, err)
			   : NvwalRingFormat(ring, claim->capacity, err)) &&
		renew(ring, claim, directory.restored, err))
	{
		ring->medium.created = false;
		return true;
	}
	NvwalMediumAbandon(&ring->medium);
	return false;
}

/*
 * Create the directory's marker, unless the ring is already in use.  This must
 * be durable before the ring is activated.
 */
bool
NvwalMarkDirectory(const NvwalRing *ring, const NvwalSegments *segments, uint64 backup_label,
				   NvwalError *err)
{
	const NvwalState *state = &ring->shared->state;
	NvwalMarker marker = {.backup_label = backup_label};

	if (state->flags & NVWAL_IN_USE)
		return true;
	memcpy(marker.token, state->token, NVWAL_TOKEN_SIZE);
	strlcpy(marker.ring_path, ring->medium.path, sizeof(marker.ring_path));
	return NvwalMarkerCreate(segments->directory, &marker, err);
}

/* Check that a directory can do without a ring. */
bool
NvwalClaimNoRing(const NvwalClaim *claim, NvwalError *err)
{
	NvwalDirectory directory;

	if (!NvwalExamineDirectory(claim, &directory, err))
		return false;
	if (!directory.needs_ring)
		return !directory.restored || NvwalMarkerRemove(claim->segments->directory, err);

	NvwalFail(err, NVWAL_ERROR_REFUSED,
			  "nvwal_path is empty, but this data directory needs its ring");
	NvwalDetail(err,
				"The server did not shut down cleanly, and its newest commits may be only in "
				"ring \"%s\".",
				directory.marker.ring_path);
	return NvwalHint(err,
					 "Set nvwal_path to that ring, or run \"nvwalctl drain\" to go on without "
					 "one.  " NVWAL_LOSS_HINT);
}

/* Drain a ring that nobody is writing to, and leave the directory a stock one. */
bool
NvwalReleaseRing(const NvwalRing *ring, const NvwalSegments *segments, NvwalError *err)
{
	return NvwalDrainAll(ring, segments, err) && NvwalRingMarkClean(ring, err) &&
		NvwalMarkerRemove(segments->directory, err);
}
