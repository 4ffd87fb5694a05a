/*
 * ownership.c
 *	  Whether the folder may use a ring.  Nothing here writes.
 *
 * The rules are a data directory's (see core/ring/ownership.c), with the marker in
 * the folder itself.
 */
#include "postgres_fe.h"

#include "core/ring/header.h"
#include "core/ring/health.h"
#include "core/ring/ownership.h"
#include "walrecv/nvwal-receivewal/arguments.h"
#include "walrecv/nvwal-receivewal/folder.h"
#include "walrecv/nvwal-receivewal/ownership.h"

static bool
describe_owner(const NvwalRing *ring, NvwalError *err)
{
	return NvwalDetail(err,
					   "It was last used by directory \"%s\", for the cluster with system "
					   "identifier " UINT64_FORMAT ".",
					   ring->shared->state.owner, ring->shared->state.system_identifier);
}

/* The ring code's own advice is for a data directory. */
bool
AdviseOnLoss(const char *remedy, NvwalError *err)
{
	return NvwalHint(err,
					 "%s  If the ring is lost, remove \"%s/%s\": the directory then lacks its "
					 "newest WAL, unless the server can send it again.",
					 remedy, arguments.directory, NVWAL_MARKER_FILE);
}

bool
LoadMarkedRing(NvwalRing *ring, const char *path, const NvwalMarker *marker, NvwalError *err)
{
	bool opened = NvwalMediumOpen(&ring->medium, path, NVWAL_OPEN_VOLATILE, err);
	bool found = false;

	if (!opened && err->errnum != ENOENT)
		return false;
	if (opened && !NvwalRingLoad(ring, &found, err))
		return AdviseOnLoss("Check the path.", err);
	if (found)
		return true;
	NvwalFail(err, NVWAL_ERROR_REFUSED, "there is no ring at \"%s\"", path);
	NvwalDetail(err, "The newest WAL may be only in the ring that was at \"%s\".",
				marker->ring_path);
	return AdviseOnLoss("Attach that ring's device, and name it with --nvwal-path.", err);
}

/* A stream starts at a segment's first byte, so the high-water mark may say more. */
static bool
continues_folder(const NvwalRing *ring)
{
	NvwalSegments segments = FolderSegments((int) ring->shared->state.segment_size);
	const NvwalSeam *seam = &ring->shared->seam;

	if (seam->sample_length == 0 &&
		ring->shared->state.high_water.timeline == ring->shared->state.timeline)
		seam = &ring->shared->state.high_water;
	return FolderHolds(&segments, seam);
}

/* Is this the very ring that the marker refers to, and this its folder? */
bool
CheckMarkedRing(const NvwalRing *ring, const NvwalMarker *marker, NvwalError *err)
{
	const char *path = ring->medium.path;

	if (memcmp(ring->shared->state.token, marker->token, NVWAL_TOKEN_SIZE) != 0)
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED,
				  "ring \"%s\" is not the one that this directory was using", path);
		describe_owner(ring, err);
		return AdviseOnLoss(
			psprintf("Name the ring that was at \"%s\" with --nvwal-path.", marker->ring_path),
			err);
	}
	if (NvwalOwnedElsewhere(ring, arguments.directory))
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" belongs to another directory", path);
		describe_owner(ring, err);
		return NvwalHint(err,
						 "This directory is a copy of that one.  Use the original, or rename "
						 "it if this copy is to take its place.");
	}
	if (!continues_folder(ring))
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" does not continue the WAL in \"%s\"", path,
				  arguments.directory);
		NvwalDetail(err, "The directory is an older snapshot, or its newest file has changed.");
		return AdviseOnLoss("Put the right files back.", err);
	}
	return (NvwalCheckShutdowns(ring, err) && NvwalCheckUndrainedBlocks(ring, err)) ||
		AdviseOnLoss("Check the device.", err);
}

/* WAL in a ring that the folder has no marker for is not the folder's to take. */
bool
CheckClean(const NvwalRing *ring, NvwalError *err)
{
	if (!(ring->shared->state.flags & NVWAL_IN_USE))
		return true;
	NvwalFail(err, NVWAL_ERROR_REFUSED,
			  "ring \"%s\" was not shut down cleanly, and directory \"%s\" has no marker for it",
			  ring->medium.path, arguments.directory);
	describe_owner(ring, err);
	return NvwalHint(
		err,
		"Check both paths.  If the ring's directory is gone, \"nvwalctl drain\" saves its WAL, "
		"and \"nvwalctl discard\" gives it up.");
}

/* May a folder without a marker take over this existing ring? */
bool
CheckAdoption(const NvwalRing *ring, uint64 system_identifier, NvwalError *err)
{
	if (!CheckClean(ring, err) ||
		!NvwalCheckAdoption(ring, arguments.directory, system_identifier, err))
		return false;
	if (!NvwalOwnedElsewhere(ring, arguments.directory))
		return true;
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" belongs to another directory",
			  ring->medium.path);
	describe_owner(ring, err);
	return NvwalHint(err,
					 "Check the path.  If that directory no longer needs the ring, run: "
					 "nvwalctl discard --nvwal-path=\"%s\"",
					 ring->medium.path);
}

/* Compressed segments do not show their cluster, but the folder's own ring does. */
bool
CheckCluster(const NvwalRing *ring, uint64 system_identifier, NvwalError *err)
{
	if (ring->shared->state.system_identifier == system_identifier)
		return true;
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" belongs to another cluster",
			  ring->medium.path);
	describe_owner(ring, err);
	return NvwalHint(err, "Check the connection options.  Each cluster needs its own directory.");
}
