/*
 * claim.c
 *	  Taking a ring for the folder, and letting go of it.
 *
 * The marker is there only during a connection or after a crash, so a folder
 * without one has all the WAL that was ever acknowledged.
 */
#include "postgres_fe.h"

#include "common/logging.h"
#include "core/frontend/report.h"
#include "core/ring/claim.h"
#include "core/ring/header.h"
#include "core/ring/health.h"
#include "core/ring/marker.h"
#include "walrecv/nvwal-receivewal/arguments.h"
#include "walrecv/nvwal-receivewal/claim.h"
#include "walrecv/nvwal-receivewal/folder.h"
#include "walrecv/nvwal-receivewal/ownership.h"
#include "walrecv/nvwal-receivewal/stop.h"

static NvwalShared shared;
static NvwalRing ring = {.medium.fd = -1, .shared = &shared};

/* The last run's marker, if it left one. */
static bool
read_marker(NvwalMarker *marker)
{
	NvwalError err;
	bool found;
	bool readable = NvwalMarkerRead(arguments.directory, marker, &found, &err);

	SetFolderNeedsRing(found);
	if (readable)
		return found;
	if (err.kind == NVWAL_ERROR_DAMAGED)
		AdviseOnLoss("\"nvwalctl drain\" can empty a ring into another directory.", &err);
	NvwalFatal(&err);
}

/* Drain what a crash left in the ring.  Returns false if there was no crash. */
bool
RecoverFolder(void)
{
	NvwalMarker marker;
	NvwalError err;
	XLogRecPtr drained;
	char *path;

	if (!read_marker(&marker))
		return false;
	path = NvwalResolvePath(arguments.ring.path != NULL ? arguments.ring.path : marker.ring_path,
							arguments.directory);
	if (!LoadMarkedRing(&ring, path, &marker, &err) || !CheckMarkedRing(&ring, &marker, &err))
		NvwalFatal(&err);

	drained = NvwalRingDrained(&ring);
	ReleaseRing();
	pg_log_info("recovered " UINT64_FORMAT " bytes of WAL from ring \"%s\"",
				NvwalRingDurable(&ring) - drained, path);
	NvwalMediumClose(&ring.medium);
	free(path);
	return true;
}

/* Exit if a ring that was named has WAL to drain, lest a wrong directory pass for complete. */
void
CheckNothingToDrain(void)
{
	char *path = NvwalResolvePath(arguments.ring.path, arguments.directory);
	NvwalError err;
	bool found;

	if (NvwalMediumOpen(&ring.medium, path, NVWAL_OPEN_EMULATE, &err)
			? !NvwalRingLoad(&ring, &found, &err) || !CheckClean(&ring, &err)
			: err.errnum != ENOENT)
		NvwalFatal(&err);
	free(path);
}

/* Give the ring the size that was asked for; "found" says whether there is one yet. */
static bool
shape_ring(bool found, NvwalError *err)
{
	uint64 capacity = arguments.ring.size_mb * NVWAL_MB;

	if (capacity == 0)
		capacity = found ? ring.capacity : NVWAL_DEFAULT_SIZE_MB * NVWAL_MB;
	return NvwalCheckFreeBlocks(&ring.medium, capacity, err) &&
		(found ? NvwalRingResize(&ring, capacity, err) : NvwalRingFormat(&ring, capacity, err));
}

static bool
open_ring(NvwalError *err)
{
	char *path = NvwalResolvePath(arguments.ring.path, arguments.directory);
	bool opened =
		NvwalMediumOpen(&ring.medium, path,
						NVWAL_OPEN_CREATE | (arguments.ring.emulate ? NVWAL_OPEN_EMULATE : 0), err);

	free(path);
	return opened;
}

static void
announce_ring(void)
{
	if (ring.medium.kind == NVWAL_MEDIUM_EMULATED)
		pg_log_warning("ring \"%s\" is emulated: acknowledged WAL does not survive a power cut",
					   ring.medium.path);
	else if (ring.medium.kind == NVWAL_MEDIUM_FILE)
		pg_log_warning("ring \"%s\" is an ordinary file: safe, but no faster than pg_receivewal",
					   ring.medium.path);
	if (arguments.verbose)
		pg_log_info("using ring \"%s\" (%s, " UINT64_FORMAT " MB)", ring.medium.path,
					NvwalMediumName(&ring.medium), ring.capacity / NVWAL_MB);
}

/* Take the ring for one connection, with a new token.  It stays locked between them. */
const NvwalRing *
ClaimRing(uint64 system_identifier, int segment_size, bool folder_has_wal)
{
	NvwalSegments segments = FolderSegments(segment_size);
	bool first = ring.medium.fd < 0;
	bool found = true;
	NvwalError err;

	if ((first && !(open_ring(&err) && NvwalRingLoad(&ring, &found, &err))) ||
		(found && !CheckAdoption(&ring, system_identifier, &err)) ||
		(found && folder_has_wal && !CheckCluster(&ring, system_identifier, &err)) ||
		(first && !shape_ring(found, &err)))
	{
		NvwalMediumAbandon(&ring.medium);
		NvwalFatal(&err);
	}
	ring.medium.created = false;
	if (first)
	{
		NvwalMediumAskForHugePages(&ring.medium);
		announce_ring();
	}

	/* An earlier owner's high-water mark says nothing about this folder. */
	if (!FolderHolds(&segments, &shared.state.high_water))
		memset(&shared.state.high_water, 0, sizeof(NvwalSeam));
	if (!NvwalSetOwner(&ring, arguments.directory, system_identifier, segment_size, &err) ||
		!NvwalRingSeal(&ring, &err))
		NvwalFatal(&err);

	SetFolderNeedsRing(true);
	if (NvwalMarkDirectory(&ring, &segments, 0, &err))
		return &ring;
	SetFolderNeedsRing(false);
	NvwalFatal(&err);
}

/* Drain the ring, to which nobody may be writing, and remove the marker. */
void
ReleaseRing(void)
{
	NvwalSegments segments = FolderSegments((int) shared.state.segment_size);
	NvwalError err;

	if (!NvwalReleaseRing(&ring, &segments, &err))
		FailToDrain(&err);
	SetFolderNeedsRing(false);
}
