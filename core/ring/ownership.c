/*
 * ownership.c
 *	  Whether a data directory may use a ring.  Nothing here writes.
 *
 * A ring may hold the only copy of acknowledged commits, and the directory's
 * data pages may depend on them, so a doubt is a refusal.  The server and
 * nvwalctl both judge by this file.  docs/design.md has the rules as a table.
 */
#include "postgres.h"

#include <limits.h>
#include <sys/stat.h>

#include "access/xlog.h"
#include "common/hashfn.h"
#include "core/ring/files.h"
#include "core/ring/header.h"
#include "core/ring/health.h"
#include "core/ring/ownership.h"
#include "core/ring/peek.h"

static bool
hash_backup_label(const char *data_directory, uint64 *hash, NvwalError *err)
{
	char path[MAXPGPATH];
	unsigned char text[4 * MAXPGPATH];
	ssize_t length;

	snprintf(path, sizeof(path), "%s/%s", data_directory, BACKUP_LABEL_FILE);
	length = NvwalReadFile(path, text, sizeof(text), 0, err);
	*hash = length < 0 ? 0 : hash_bytes_extended(text, (int) length, 0) | 1;
	return length >= 0 || err->errnum == ENOENT;
}

bool
NvwalSameDirectory(const char *a, const char *b)
{
	struct stat first;
	struct stat second;

	return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
		first.st_ino == second.st_ino;
}

/* A ring inside a directory is copied, moved and restored along with it. */
static bool
lies_inside(const NvwalRing *ring, const char *data_directory)
{
	char real_ring[PATH_MAX];
	char real_directory[PATH_MAX];

	return realpath(ring->medium.path, real_ring) != NULL &&
		realpath(data_directory, real_directory) != NULL &&
		path_is_prefix_of_path(real_directory, real_ring);
}

/* Is this a copy of the file that was claimed? */
static bool
is_copy(const NvwalRing *ring)
{
	return memcmp(&ring->shared->state.file, &ring->medium.id, sizeof(NvwalFileId)) != 0;
}

static bool
label_in_doubt(const char *ring_path, NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" was not shut down cleanly, and \"%s\" is new",
			  ring_path, BACKUP_LABEL_FILE);
	return NvwalHint(err,
					 "If this directory was restored from a backup, run: nvwalctl discard "
					 "--nvwal-path=\"%s\".  If it was not, remove \"%s\".",
					 ring_path, BACKUP_LABEL_FILE);
}

/*
 * A restore makes a marker meaningless; a label placed by hand does not.  If the
 * marker's very ring was in use by this directory, we cannot tell which it is.
 */
static bool
check_label(const NvwalClaim *claim, const NvwalMarker *marker, NvwalError *err)
{
	NvwalShared shared;
	NvwalRing ring = {.shared = &shared};
	bool in_doubt = NvwalPeekRing(&ring, marker) && (shared.state.flags & NVWAL_IN_USE) &&
		!(lies_inside(&ring, claim->data_directory) && is_copy(&ring)) &&
		NvwalSameDirectory(shared.state.owner, claim->data_directory);

	return !in_doubt || label_in_doubt(marker->ring_path, err);
}

bool
NvwalExamineDirectory(const NvwalClaim *claim, NvwalDirectory *directory, NvwalError *err)
{
	bool found;
	bool readable;

	if (!hash_backup_label(claim->data_directory, &directory->backup_label, err))
		return false;
	readable = NvwalMarkerRead(claim->segments->directory, &directory->marker, &found, err);
	if (!readable && (directory->backup_label == 0 || err->kind != NVWAL_ERROR_DAMAGED))
		return false;

	directory->restored = directory->backup_label != 0 &&
		!(found && readable && directory->marker.backup_label == directory->backup_label);
	directory->needs_ring = found && !directory->restored;
	return !(directory->restored && found && readable) ||
		check_label(claim, &directory->marker, err);
}

/* Is the ring that of some other directory, which still exists? */
bool
NvwalOwnedElsewhere(const NvwalRing *ring, const char *data_directory)
{
	const char *owner = ring->shared->state.owner;
	struct stat st;

	/* One that we may not look at is not gone. */
	return !lies_inside(ring, data_directory) &&
		(stat(owner, &st) == 0 || (errno != ENOENT && errno != ENOTDIR)) &&
		!NvwalSameDirectory(owner, data_directory);
}

static bool
describe_owner(const NvwalRing *ring, NvwalError *err)
{
	const NvwalState *state = &ring->shared->state;

	return NvwalDetail(
		err,
		"It was last used by data directory \"%s\" of the cluster with system "
		"identifier " UINT64_FORMAT ", and holds " UINT64_FORMAT " bytes of undrained WAL.",
		state->owner, state->system_identifier, NvwalRingDurable(ring) - NvwalRingDrained(ring));
}

/*
 * May a directory without a marker take over this existing ring?  A directory
 * keeps its own clean ring even when pg_createsubscriber or a new initdb has
 * given it another system identifier.
 */
bool
NvwalCheckAdoption(const NvwalRing *ring, const char *data_directory, uint64 system_identifier,
				   NvwalError *err)
{
	const NvwalState *state = &ring->shared->state;
	const char *path = ring->medium.path;

	if (state->system_identifier != system_identifier &&
		!NvwalSameDirectory(state->owner, data_directory) && !lies_inside(ring, data_directory))
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" belongs to another cluster", path);
	else if (state->flags & NVWAL_IN_USE)
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" was not shut down cleanly", path);
	else
		return true;

	describe_owner(ring, err);
	return NvwalHint(err,
					 "Check the path.  If the directory that used the ring no longer needs it, "
					 "run: nvwalctl discard --nvwal-path=\"%s\"",
					 path);
}

/* Does pg_wal have the seam's sample, unless a checkpoint has made it obsolete? */
static bool
has_sample(const NvwalClaim *claim, const NvwalSeam *seam)
{
	int segment_size = claim->segments->segment_size;

	return seam->sample_start / segment_size < claim->control->checkPointCopy.redo / segment_size ||
		NvwalSegmentsHold(claim->segments, seam);
}

/* Does the ring's WAL follow on from what this directory has? */
static bool
continues_directory(const NvwalRing *ring, const NvwalClaim *claim)
{
	const NvwalState *state = &ring->shared->state;
	const NvwalSeam *seam = &ring->shared->seam;
	const CheckPoint *checkpoint = &claim->control->checkPointCopy;

	/*
	 * An empty ring still knows how far a primary got, and so exposes a snapshot
	 * of it.  A standby's files may rightly have changed since it left the stream,
	 * and its minimum recovery point keeps a snapshot from doing harm.
	 */
	if (state->timeline == 0)
		return has_sample(claim, &state->primary_end);

	/*
	 * We drain before each checkpoint reaches pg_control.  One that lies
	 * further on was made by a server that ran here without the ring.
	 */
	if (checkpoint->ThisTimeLineID > state->timeline && seam->position < NvwalRingDurable(ring))
		return false;
	if ((state->flags & NVWAL_PRIMARY) && claim->control->checkPoint >= seam->position)
		return false;

	/* A stream starts at a segment's first byte, where there is nothing to sample. */
	if (seam->sample_length == 0 && state->high_water.timeline == state->timeline)
		seam = &state->high_water;
	return has_sample(claim, seam);
}

/* Is this the very ring that the directory's marker refers to? */
static bool
check_identity(const NvwalRing *ring, const NvwalClaim *claim, const NvwalMarker *marker,
			   NvwalError *err)
{
	const NvwalState *state = &ring->shared->state;
	const char *path = ring->medium.path;

	if (state->system_identifier != claim->control->system_identifier ||
		state->segment_size != claim->control->xlog_seg_size ||
		memcmp(state->token, marker->token, NVWAL_TOKEN_SIZE) != 0)
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED,
				  "ring \"%s\" is not the one that this data directory was using", path);
		describe_owner(ring, err);
		return NvwalHint(err, "Set nvwal_path to the ring that was at \"%s\".  " NVWAL_LOSS_HINT,
						 marker->ring_path);
	}
	if (NvwalOwnedElsewhere(ring, claim->data_directory))
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" belongs to another data directory", path);
		describe_owner(ring, err);
		return NvwalHint(err,
						 "This directory is a copy of that one.  Start the original, or rename it "
						 "if this copy is to take its place.");
	}
	if (!continues_directory(ring, claim))
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" does not continue the WAL in \"%s\"", path,
				  claim->segments->directory);
		NvwalDetail(
			err, "The directory is an older snapshot, or a server has run on it without the ring.");
		return NvwalHint(err, "Put the right directory back, if there is one.  " NVWAL_LOSS_HINT);
	}
	return true;
}

/* Always false: the refusal for a marker whose ring is not at claim->ring_path. */
bool
NvwalRingIsMissing(const NvwalClaim *claim, const NvwalMarker *marker, NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_REFUSED, "there is no ring at \"%s\"", claim->ring_path);
	NvwalDetail(err,
				"The server did not shut down cleanly, and its newest commits may be only in the "
				"ring that was at \"%s\".",
				marker->ring_path);
	return NvwalHint(err, "Mount or attach that ring's device.  " NVWAL_LOSS_HINT);
}

/* Load the open ring of a directory that has a marker.  May its WAL be drained there? */
bool
NvwalCheckResumption(NvwalRing *ring, const NvwalClaim *claim, const NvwalMarker *marker,
					 NvwalError *err)
{
	bool found;

	if (!NvwalRingLoad(ring, &found, err))
		return false;
	if (!found)
		return NvwalRingIsMissing(claim, marker, err);
	return check_identity(ring, claim, marker, err) && NvwalCheckShutdowns(ring, err) &&
		NvwalCheckUndrainedBlocks(ring, err);
}

/*
 * We drain before each checkpoint reaches pg_control, so a ring that ends below
 * the last one's redo position was copied earlier than pg_control was.
 */
static bool
ends_before_checkpoint(const NvwalRing *ring, const ControlFileData *control)
{
	return ring->shared->state.timeline != 0 &&
		NvwalRingDurable(ring) < control->checkPointCopy.redo;
}

/*
 * The directory needs nothing from any ring: load the open one, and find out
 * whether it is free.  *reuse is false if a new ring is to be made there.
 */
bool
NvwalCheckTakeover(NvwalRing *ring, const NvwalClaim *claim, bool restored, bool *reuse,
				   NvwalError *err)
{
	const NvwalState *state = &ring->shared->state;
	bool inside;

	/* A backup's copy of a ring was taken on the move, and means nothing. */
	inside = lies_inside(ring, claim->data_directory);
	if (!NvwalRingLoad(ring, reuse, err))
	{
		*reuse = false;
		return inside && restored && err->kind == NVWAL_ERROR_DAMAGED;
	}
	if (inside && (restored || ends_before_checkpoint(ring, claim->control)) && is_copy(ring))
		*reuse = false;

	if (!*reuse ||
		NvwalCheckAdoption(ring, claim->data_directory, claim->control->system_identifier, err))
		return true;
	return restored && NvwalSameDirectory(state->owner, claim->data_directory)
		? label_in_doubt(ring->medium.path, err)
		: false;
}
