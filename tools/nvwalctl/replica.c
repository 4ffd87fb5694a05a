/*
 * replica.c
 *	  How the folder of a WAL-only replica stands with its ring.
 *
 * nvwal-receivewal keeps no settings, so only the marker or --nvwal-path can say
 * where the ring is.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "core/ring/health.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/rejoin/steps.h"
#include "tools/nvwalctl/replica.h"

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
owns_given_ring(const Directory *directory)
{
	NvwalShared shared;
	NvwalRing ring = {.shared = &shared};

	return directory->given_ring != NULL && NvwalPeekAt(&ring, directory->given_ring) &&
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
			strcmp(name->val, NVWAL_MARKER_FILE) == 0)
			return true;
	}
	return owns_given_ring(directory) || ReplicaIsRunning(directory);
}

/* Archivers rename, compress and remove a folder's files, and the receiver copes with that. */
static bool
may_hold(const NvwalSegments *segments, const NvwalSeam *seam)
{
	return true;
}

/* An archiver may have swept the marker away.  The ring still knows whose WAL it has. */
static void
appraise_unmarked(const Directory *directory, NvwalRing *ring, Judgement *result)
{
	XLogRecPtr intact_end;
	NvwalError *err = &result->refusal;
	bool found;

	result->self_contained = true;
	result->refused = false;
	if (!owns_given_ring(directory))
		return;
	result->ring_path = directory->given_ring;
	if (!OpenRing(ring, result->ring_path, NVWAL_OPEN_PEEK, err) || !ReadRing(ring, &found, err))
		Fail(err);
	result->self_contained = !(ring->shared->state.flags & NVWAL_IN_USE);
	result->refused = !NvwalCheckShutdowns(ring, err) || !NvwalCheckUndrainedBlocks(ring, err) ||
		!CheckWalUnlessHeld(ring, &result->segments, &intact_end, err);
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
		.check_wal = CheckWalUnlessHeld,
	};

	NvwalMediumClose(&ring->medium);
	ring->capacity = 0;
	result.segments.holds = may_hold;
	if (!NvwalExamineDirectory(&claim, &result.refusal))
		return result;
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
