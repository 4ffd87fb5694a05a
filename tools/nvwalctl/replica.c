/*
 * replica.c
 *	  How the folder of a WAL-only replica stands with its ring.
 *
 * nvwal-receivewal keeps no settings, so only the marker, the note that backs
 * it, or --nvwal-path can say where the ring is.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "core/frontend/note.h"
#include "core/ring/health.h"
#include "core/ring/marker.h"
#include "tools/nvwalctl/directory.h"
#include "core/wal/intact.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/steps.h"

/* A receiver locks its folder for as long as it runs. */
bool
ReplicaIsRunning(const Directory *directory)
{
	NvwalMedium folder = {.fd = open(directory->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
	bool held;

	Must(folder.fd >= 0, "open directory", directory->path);
	held = NvwalMediumIsHeld(&folder);
	close(folder.fd);
	return held;
}

static bool
owns_ring(const Directory *directory, const char *path)
{
	NvwalShared shared;
	NvwalRing ring = {.shared = &shared};

	return path != NULL && NvwalPeekAt(&ring, path) &&
		NvwalSameDirectory(shared.state.owner, directory->path);
}

/* A server's directory or pg_wal is none, nor is a directory that shows no sign of a receiver. */
bool
IsReplicaFolder(const Directory *directory)
{
	const char *path = directory->path;
	SimpleStringList names;

	if (PathExists(PathIn(path, "PG_VERSION")) || PathExists(PathIn(path, "global")) ||
		PathExists(PathIn(path, "summaries")) || access(PathIn(path, "."), R_OK) != 0)
		return false;
	names = NamesIn(path);
	for (const SimpleStringListCell *name = names.head; name != NULL; name = name->next)
	{
		if (strspn(name->val, "0123456789ABCDEF") == XLOG_FNAME_LEN ||
			strcmp(name->val, NVWAL_MARKER_FILE) == 0 ||
			strcmp(name->val, NVWAL_FORGOTTEN_FILE) == 0)
			return true;
	}
	return NvwalReadNote(directory->path).ring_path != NULL ||
		owns_ring(directory, directory->given_ring) || ReplicaIsRunning(directory);
}

/* Archivers rename, compress and remove a folder's files, and the receiver copes with that. */
static bool
may_hold(const NvwalSegments *segments, const NvwalSeam *seam)
{
	return true;
}

/* A running receiver's WAL changes as we read it. */
static bool
check_wal(const NvwalRing *ring, const NvwalSegments *segments, XLogRecPtr *intact_end,
		  NvwalError *err)
{
	return RingIsHeld(ring) || NvwalCheckReceivedWal(ring, segments, intact_end, err);
}

/* An archiver may have swept the marker away.  The ring still knows whose WAL it has. */
static void
appraise_unmarked(const Directory *directory, NvwalRing *ring, Judgement *result)
{
	XLogRecPtr intact_end;
	NvwalError *err = &result->refusal;
	bool found;

	result->ring_path = owns_ring(directory, directory->given_ring)
		? directory->given_ring
		: NvwalReadNote(directory->path).ring_path;
	if (result->ring_path == NULL && directory->given_ring == NULL &&
		NvwalReadNote(directory->path).unsupported)
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED, "could not tell whether the folder needs its ring");
		NvwalDetail(err, NVWAL_NO_NOTE_DETAIL);
		NvwalHint(err, "Name the ring with --nvwal-path.");
		Fail(err);
	}
	if (result->ring_path == NULL)
	{
		result->self_contained = true;
		result->refused = false;
		return;
	}
	if (!owns_ring(directory, result->ring_path))
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED,
				  "the folder has no marker, and its ring is not at \"%s\"", result->ring_path);
		NvwalHint(
			err,
			"Attach the ring.  If it is lost, start nvwal-receivewal, so that a server sends that WAL again.");
		return;
	}
	if (!OpenRing(ring, result->ring_path, NVWAL_OPEN_PEEK, err) || !ReadRing(ring, &found, err))
		Fail(err);
	result->self_contained = !(ring->shared->state.flags & NVWAL_IN_USE);
	result->refused = !NvwalCheckShutdowns(ring, err) || !NvwalCheckUndrainedBlocks(ring, err) ||
		!check_wal(ring, &result->segments, &intact_end, err);
	if (result->refused)
		NvwalHint(err, "\"nvwal-receivewal --drain\" with this --nvwal-path names the ways on.");
}

/* As Appraise(), with NVWAL_OPEN_PEEK. */
Judgement
AppraiseReplica(const Directory *directory, NvwalRing *ring)
{
	Judgement result = {.segments = NvwalPlainSegments(directory->path, 0), .refused = true};
	NvwalClaim claim = {
		.claimant = NVWAL_FOR_FOLDER,
		.data_directory = directory->path,
		.segments = &result.segments,
		.ring_path = directory->given_ring,
		.check_wal = check_wal,
	};
	NvwalNote note = NvwalReadNote(directory->path);
	bool examined;

	NvwalMediumClose(&ring->medium);
	ring->capacity = 0;
	result.segments.holds = may_hold;
	examined = NvwalExamineDirectory(&claim, &result.refusal);

	/* The marker may have been taken or damaged, or be an older one that someone has moved back. */
	if (note.memory && NvwalNothingAt(note.ring_path) &&
		(examined ? claim.says.memory_gone || !claim.says.needs_ring
				  : result.refusal.kind == NVWAL_ERROR_DAMAGED) &&
		!owns_ring(directory, directory->given_ring))
	{
		claim.says.marker.exposed =
			note.exposed || (claim.says.memory_gone && claim.says.marker.exposed);
		claim.says.marker.memory = claim.says.memory_gone = true;
	}
	else if (!examined)
		return result;
	if (claim.says.memory_gone && !claim.says.ring_elsewhere)
	{
		/* A receiver goes on without that ring by itself. */
		result.says = claim.says;
		result.self_contained = !claim.says.marker.exposed;
		result.refused = false;
		return result;
	}
	if (!claim.says.needs_ring)
	{
		appraise_unmarked(directory, ring, &result);
		return result;
	}

	if (claim.ring_path == NULL)
	{
		claim.ring_path = pstrdup(claim.says.marker.ring_path);
		claim.says.ring_elsewhere = false;
	}
	result.refused = NvwalIsRefusal(
		NvwalJudgeRing(ring, &claim, NVWAL_OPEN_PEEK | NVWAL_OPEN_VOLATILE, &result.refusal));
	result.says = claim.says;
	result.ring_path = claim.ring_path;
	return result;
}
