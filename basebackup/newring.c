/*
 * newring.c
 *	  The ring of a data directory that a backup is making.
 *
 * It is sealed last.  Until then it counts as blank, so however the backup
 * ends, it leaves nothing that passes for a ring.  It is empty by then and the
 * directory gets no marker, so a reboot that takes a memory ring costs nothing.
 *
 * A ring inside the data directory is a special case: the source may send a
 * file of the same name, and pg_verifybackup rejects any that the source did
 * not send.  There the WAL goes through a transient ring with no name, and the
 * server makes the lasting one when it first starts.
 */
#include "postgres_fe.h"

#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

#include "basebackup/newring.h"
#include "basebackup/undo.h"
#include "common/logging.h"
#include "core/frontend/report.h"
#include "core/frontend/settings.h"
#include "core/ring/claim.h"
#include "core/ring/header.h"
#include "core/ring/ownership.h"

#define TRANSIENT_NAME "nvwal_ring.tmp"

static uint64
capacity(const NvwalNewRing *new_ring)
{
	return new_ring->options.size_mb * NVWAL_MB;
}

/* Is "path" yet to be made, somewhere in the still empty "real_directory"? */
static bool
will_lie_inside(const char *path, const char *real_directory)
{
	char *ancestor = pg_strdup(path);
	char real[PATH_MAX] = "";
	bool exists = true;

	while (realpath(ancestor, real) == NULL && strcmp(ancestor, "/") != 0)
	{
		get_parent_directory(ancestor);
		exists = false;
	}
	pg_free(ancestor);
	return !exists && strcmp(real, real_directory) == 0;
}

static char *
folder_of(const char *path)
{
	char *folder = pg_strdup(path);

	get_parent_directory(folder);
	return folder;
}

pg_noreturn static void
refuse_missing_folder(const NvwalNewRing *new_ring)
{
	pg_log_error("could not open ring \"%s\": its directory does not exist", new_ring->path);
	pg_log_error_detail("The path lies in the data directory, and the backup makes no folder there "
						"that the source does not have.");
	pg_log_error_hint("Check the path.  One outside the data directory begins with \"/\".");
	exit(1);
}

/* Which folders the source has shows only when the copy ends, so speak up now. */
static void
foresee_folder(const NvwalNewRing *new_ring, const char *real_directory)
{
	char *folder = folder_of(new_ring->path);
	char *wal = psprintf("%s/pg_wal", real_directory);

	if (strncmp(new_ring->options.path, "dev/", strlen("dev/")) == 0)
		refuse_missing_folder(new_ring);
	if (access(folder, F_OK) != 0 && strcmp(folder, wal) != 0)
		pg_log_warning("the ring is to lie in the data directory: the backup will fail at its end "
					   "unless \"%s\" comes from the source",
					   folder);
	pg_free(wal);
	pg_free(folder);
}

/* A refusal is to name the user's path, and not that of the transient ring. */
static void
foresee_memory(const NvwalNewRing *new_ring)
{
	int flags = NVWAL_OPEN_MEMORY | NVWAL_OPEN_CREATE | NVWAL_OPEN_REHEARSE;
	NvwalMedium medium;
	NvwalError err;

	if (!NvwalMediumOpen(&medium, new_ring->path, flags, &err))
		NvwalFatal(&err);
	NvwalMediumClose(&medium);
}

/* Lock the medium and make room on it, leaving any old ring there intact. */
void
NvwalNewRingReserve(NvwalNewRing *new_ring)
{
	NvwalMedium *medium = &new_ring->ring.medium;
	char directory[PATH_MAX];
	char transient[PATH_MAX];
	NvwalClaim claim = {
		.claimant = NVWAL_FOR_BACKUP,
		.data_directory = directory,
		.system_identifier = new_ring->system_identifier,
		.capacity = capacity(new_ring),
		.emulate = new_ring->options.emulate,
		.memory = new_ring->options.memory,
		.facts = new_ring->may_replace | NVWAL_FACT_KEEPS_CLUSTER,
	};
	NvwalVerdict verdict;
	NvwalError err;

	/* The WAL is written by a child process. */
	new_ring->ring.shared =
		mmap(NULL, sizeof(NvwalShared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (new_ring->ring.shared == MAP_FAILED)
		pg_fatal("could not map shared memory: %m");

	if (realpath(new_ring->data_directory, directory) == NULL)
		pg_fatal("could not resolve path \"%s\": %m", new_ring->data_directory);
	new_ring->path = NvwalResolvePath(new_ring->options.path, directory);
	new_ring->transient = will_lie_inside(new_ring->path, directory);
	if (!NvwalCheckPlace(new_ring->path, directory, &err))
		NvwalFatal(&err);
	if (new_ring->transient && claim.memory)
		foresee_memory(new_ring);
	if (new_ring->transient)
		foresee_folder(new_ring, directory);
	else if (claim.memory)
		NvwalUndoNoteParents(new_ring->path);
	snprintf(transient, sizeof(transient), "%s/%s", directory, TRANSIENT_NAME);

	claim.ring_path = new_ring->transient ? transient : new_ring->path;
	verdict = NvwalJudgeRing(&new_ring->ring, &claim, NVWAL_OPEN_CREATE, &err);
	if (medium->created)
		NvwalUndoNote(NVWAL_UNDO_RING_FILE, medium->path);
	if (NvwalIsRefusal(verdict) ||
		!NvwalMediumResize(medium, Max(medium->length, NVWAL_HEADER_SIZE + capacity(new_ring)),
						   &err))
		NvwalFatal(&err);
}

/* Every check that can be made before the copy has passed. */
void
NvwalNewRingFormat(NvwalNewRing *new_ring)
{
	NvwalRing *ring = &new_ring->ring;
	NvwalError err;

	if (!NvwalRingFormat(ring, capacity(new_ring), &err) ||
		!NvwalSetOwner(ring, new_ring->data_directory, new_ring->system_identifier,
					   new_ring->segment_size, &err))
		NvwalFatal(&err);
	if (!ring->medium.created)
		NvwalUndoNote(NVWAL_UNDO_RING, ring->medium.path);
	if (new_ring->transient && unlink(ring->medium.path) != 0)
		pg_fatal("could not remove file \"%s\": %m", ring->medium.path);
}

/* Exit unless the server can make its ring among the copied files. */
static void
check_among_files(const NvwalNewRing *new_ring)
{
	const char *path = new_ring->path;
	char *folder = folder_of(path);
	NvwalShared shared;
	NvwalRing copied = {.shared = &shared};
	NvwalError err;
	bool is_ring = false;

	if (pg_check_dir(folder) <= 0)
		refuse_missing_folder(new_ring);
	pg_free(folder);
	if (access(path, F_OK) != 0)
		return;

	/* The server replaces a ring that came with the backup, even a torn one. */
	if (!NvwalMediumOpen(&copied.medium, path, NVWAL_OPEN_EMULATE, &err) ||
		(!NvwalRingLoad(&copied, &is_ring, &err) && err.kind != NVWAL_ERROR_DAMAGED))
	{
		NvwalHint(&err, "It came from the source.  Choose another --nvwal-path.");
		NvwalFatal(&err);
	}
	NvwalMediumClose(&copied.medium);
}

/* The files are all there.  The copy inherits the source's settings, so write each. */
void
NvwalNewRingConfigure(const NvwalNewRing *new_ring)
{
	char *typed = pg_strdup(new_ring->options.path);
	char size[32];
	StringInfoData settings;

	if (new_ring->transient)
		check_among_files(new_ring);

	/* What ".." means depends on the links by which the directory is reached. */
	canonicalize_path(typed);
	snprintf(size, sizeof(size), "%dMB", new_ring->options.size_mb);
	initStringInfo(&settings);
	NvwalAddSetting(&settings, "nvwal_path",
					path_contains_parent_reference(typed) ? new_ring->path : typed);
	NvwalAddSetting(&settings, "nvwal_size", size);
	NvwalAddSetting(&settings, "nvwal_emulate", new_ring->options.emulate ? "on" : "off");
	NvwalAddSetting(&settings, "nvwal_memory", new_ring->options.memory ? "on" : "off");
	NvwalWriteSettings(new_ring->data_directory, &settings);
	pfree(settings.data);
	pg_free(typed);
}

/* The backup is complete, and the WAL that was drained into it is synced. */
void
NvwalNewRingSeal(const NvwalNewRing *new_ring)
{
	NvwalError err;

	if (!NvwalRingMarkClean(&new_ring->ring, &err) || !NvwalRingSeal(&new_ring->ring, &err))
		NvwalFatal(&err);
}
