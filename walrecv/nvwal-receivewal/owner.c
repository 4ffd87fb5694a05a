/*
 * owner.c
 *	  Whether the folder may use a ring; taking it, and letting go.
 *
 * The rules are a data directory's (see ownership.c), with the marker in the folder
 * itself.  The marker is there only during a connection or after a crash, so a
 * folder without one has all the WAL that was ever acknowledged.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/logging.h"
#include "core/frontend/report.h"
#include "core/ring/claim.h"
#include "core/ring/header.h"
#include "core/ring/health.h"
#include "core/ring/marker.h"
#include "walrecv/nvwal-receivewal/arguments.h"
#include "walrecv/nvwal-receivewal/folder.h"
#include "walrecv/nvwal-receivewal/owner.h"
#include "walrecv/nvwal-receivewal/stop.h"

/* A process that was just killed keeps its lock for a moment. */
#define LOCK_ATTEMPTS 100
#define LOCK_RETRY_USEC 10000L

static NvwalShared shared;
static NvwalRing ring = {.medium.fd = -1, .shared = &shared};

static bool
folder_has(int folder, const char *name)
{
	return faccessat(folder, name, F_OK, 0) == 0;
}

/* Keep other receivers out of the folder, until this process ends. */
void
LockFolder(void)
{
	int folder = open(arguments.directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0)
		pg_fatal("could not open directory \"%s\": %m", arguments.directory);
	if (folder_has(folder, "PG_VERSION") ||
		(folder_has(folder, "archive_status") && folder_has(folder, "summaries")))
	{
		pg_log_error("directory \"%s\" is a server's", arguments.directory);
		pg_log_error_hint("Give this program a directory of its own.");
		exit(1);
	}
	for (int i = 0; flock(folder, LOCK_EX | LOCK_NB) != 0; i++)
	{
		if (errno != EWOULDBLOCK)
			pg_fatal("could not lock directory \"%s\": %m", arguments.directory);
		if (i == LOCK_ATTEMPTS)
		{
			pg_log_error("directory \"%s\" is in use by another process", arguments.directory);
			pg_log_error_hint("Stop that process.  On SIGTERM it drains its ring by itself.");
			exit(1);
		}
		pg_usleep(LOCK_RETRY_USEC);
	}
}

static bool
describe_owner(NvwalError *err)
{
	return NvwalDetail(err,
					   "It was last used by directory \"%s\", for the cluster with system "
					   "identifier " UINT64_FORMAT ".",
					   shared.state.owner, shared.state.system_identifier);
}

/* The ring code's own advice is for a data directory. */
static bool
advise_on_loss(const char *remedy, NvwalError *err)
{
	return NvwalHint(err,
					 "%s  If the ring is lost, remove \"%s/%s\": the directory then lacks its "
					 "newest WAL, unless the server can send it again.",
					 remedy, arguments.directory, NVWAL_MARKER_FILE);
}

static bool
load_marked_ring(const char *path, const NvwalMarker *marker, NvwalError *err)
{
	bool opened = NvwalMediumOpen(&ring.medium, path, NVWAL_OPEN_EMULATE, err);
	bool found = false;

	/* Draining promises nothing about the medium, but a file still gets its msync. */
	if (ring.medium.kind == NVWAL_MEDIUM_EMULATED)
		ring.medium.kind = NVWAL_MEDIUM_FILE;
	if (!opened && err->errnum != ENOENT)
		return false;
	if (opened && !NvwalRingLoad(&ring, &found, err))
		return advise_on_loss("Check the path.", err);
	if (found)
		return true;
	NvwalFail(err, NVWAL_ERROR_REFUSED, "there is no ring at \"%s\"", path);
	NvwalDetail(err, "The newest WAL may be only in the ring that was at \"%s\".",
				marker->ring_path);
	return advise_on_loss("Attach that ring's device, and name it with --nvwal-path.", err);
}

/* A stream starts at a segment's first byte, so the high-water mark may say more. */
static bool
continues_folder(void)
{
	NvwalSegments segments = FolderSegments((int) shared.state.segment_size);
	const NvwalSeam *seam = &shared.seam;

	if (seam->sample_length == 0 && shared.state.high_water.timeline == shared.state.timeline)
		seam = &shared.state.high_water;
	return FolderHolds(&segments, seam);
}

/* Is this the very ring that the marker refers to, and this its folder? */
static bool
check_marked_ring(const NvwalMarker *marker, NvwalError *err)
{
	const char *path = ring.medium.path;

	if (memcmp(shared.state.token, marker->token, NVWAL_TOKEN_SIZE) != 0)
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED,
				  "ring \"%s\" is not the one that this directory was using", path);
		describe_owner(err);
		return advise_on_loss(
			psprintf("Name the ring that was at \"%s\" with --nvwal-path.", marker->ring_path),
			err);
	}
	if (NvwalOwnedElsewhere(&ring, arguments.directory))
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" belongs to another directory", path);
		describe_owner(err);
		return NvwalHint(err,
						 "This directory is a copy of that one.  Use the original, or rename "
						 "it if this copy is to take its place.");
	}
	if (!continues_folder())
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" does not continue the WAL in \"%s\"", path,
				  arguments.directory);
		NvwalDetail(err, "The directory is an older snapshot, or its newest file has changed.");
		return advise_on_loss("Put the right files back.", err);
	}
	return (NvwalCheckShutdowns(&ring, err) && NvwalCheckUndrainedBlocks(&ring, err)) ||
		advise_on_loss("Check the device.", err);
}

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
		advise_on_loss("\"nvwalctl drain\" can empty a ring into another directory.", &err);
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
	if (!load_marked_ring(path, &marker, &err) || !check_marked_ring(&marker, &err))
		NvwalFatal(&err);

	drained = NvwalRingDrained(&ring);
	ReleaseRing();
	pg_log_info("recovered " UINT64_FORMAT " bytes of WAL from ring \"%s\"",
				NvwalRingDurable(&ring) - drained, path);
	NvwalMediumClose(&ring.medium);
	free(path);
	return true;
}

/* WAL in a ring that the folder has no marker for is not the folder's to take. */
static bool
check_clean(NvwalError *err)
{
	if (!(shared.state.flags & NVWAL_IN_USE))
		return true;
	NvwalFail(err, NVWAL_ERROR_REFUSED,
			  "ring \"%s\" was not shut down cleanly, and directory \"%s\" has no marker for it",
			  ring.medium.path, arguments.directory);
	describe_owner(err);
	return NvwalHint(
		err,
		"Check both paths.  If the ring's directory is gone, \"nvwalctl drain\" saves its WAL, "
		"and \"nvwalctl discard\" gives it up.");
}

/* Exit if a ring that was named has WAL to drain, lest a wrong directory pass for complete. */
void
CheckNothingToDrain(void)
{
	char *path = NvwalResolvePath(arguments.ring.path, arguments.directory);
	NvwalError err;
	bool found;

	if (NvwalMediumOpen(&ring.medium, path, NVWAL_OPEN_EMULATE, &err)
			? !NvwalRingLoad(&ring, &found, &err) || !check_clean(&err)
			: err.errnum != ENOENT)
		NvwalFatal(&err);
	free(path);
}

/* May a folder without a marker take over this existing ring? */
static bool
check_adoption(uint64 system_identifier, NvwalError *err)
{
	if (!check_clean(err) ||
		!NvwalCheckAdoption(&ring, arguments.directory, system_identifier, err))
		return false;
	if (!NvwalOwnedElsewhere(&ring, arguments.directory))
		return true;
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" belongs to another directory",
			  ring.medium.path);
	describe_owner(err);
	return NvwalHint(err,
					 "Check the path.  If that directory no longer needs the ring, run: "
					 "nvwalctl discard --nvwal-path=\"%s\"",
					 ring.medium.path);
}

/* Compressed segments do not show their cluster, but the folder's own ring does. */
static bool
check_cluster(uint64 system_identifier, NvwalError *err)
{
	if (shared.state.system_identifier == system_identifier)
		return true;
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" belongs to another cluster", ring.medium.path);
	describe_owner(err);
	return NvwalHint(err, "Check the connection options.  Each cluster needs its own directory.");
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
		(found && !check_adoption(system_identifier, &err)) ||
		(found && folder_has_wal && !check_cluster(system_identifier, &err)) ||
		(first && !shape_ring(found, &err)))
	{
		NvwalMediumAbandon(&ring.medium);
		NvwalFatal(&err);
	}
	ring.medium.created = false;
	if (first)
		announce_ring();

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
