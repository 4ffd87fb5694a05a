/*
 * discard.c
 *	  nvwalctl discard: the way on after a refusal that cannot be put right.
 *
 * It removes a directory's marker, so that the directory starts without its
 * ring, and makes a ring blank, so that any directory may use it.
 */
#include "postgres_fe.h"

#include <signal.h>
#include <unistd.h>

#include "common/logging.h"
#include "core/frontend/report.h"
#include "core/ring/claim.h"
#include "core/ring/files.h"
#include "core/ring/header.h"
#include "core/ring/peek.h"
#include "tools/nvwalctl/nvwalctl.h"

static void
require_stopped(const char *data_directory)
{
	char text[32] = {0};
	NvwalError ignored;
	pid_t pid;

	if (access(psprintf("%s/global/pg_control", data_directory), R_OK) != 0)
		pg_fatal("could not use \"%s\" as a data directory: %m", data_directory);

	/* A single-user server writes its process ID negated. */
	NvwalReadFile(psprintf("%s/postmaster.pid", data_directory), text, sizeof(text) - 1, 0,
				  &ignored);
	pid = abs(atoi(text));
	if (pid == 0 || kill(pid, 0) != 0)
		return;
	pg_log_error("a server (PID %d) is running in \"%s\"", (int) pid, data_directory);
	pg_log_error_hint("Stop it first.");
	exit(NVWALCTL_FAILED);
}

/*
 * Open the ring and say what it holds.  Returns false if there is nothing to
 * discard.  If a directory's marker led us here, only that directory's ring may
 * go, and a copy of a directory has the same marker as the original.
 */
static bool
examine_ring(NvwalRing *ring, const char *path, const NvwalMarker *marker,
			 const char *data_directory)
{
	const NvwalState *state = &ring->shared->state;
	NvwalError err;
	bool found;

	if (marker != NULL && NvwalPeekRing(ring, marker) && NvwalOwnedElsewhere(ring, data_directory))
	{
		printf("Ring \"%s\" belongs to directory \"%s\", and is left alone.\n", path, state->owner);
		return false;
	}
	if (!NvwalMediumOpen(&ring->medium, path, NVWAL_OPEN_EMULATE, &err))
	{
		if (marker == NULL || err.errnum != ENOENT)
			NvwalFatal(&err);
		printf("Ring \"%s\" is missing.\n", path);
		return false;
	}
	if (!NvwalRingLoad(ring, &found, &err))
	{
		/* A newer format, or someone else's file, is not ours to give up. */
		if (err.kind != NVWAL_ERROR_DAMAGED && (found || marker == NULL))
			NvwalFatal(&err);
		printf(found ? "Ring \"%s\" is damaged, so what it holds is unknown.\n"
					 : "\"%s\" cannot be read as a ring, and is left alone.\n",
			   path);
		return found;
	}

	if (!found)
		printf("Ring \"%s\" is blank already.\n", path);
	else if (marker != NULL && memcmp(marker->token, state->token, NVWAL_TOKEN_SIZE) != 0)
		printf("Ring \"%s\" is not the one that this directory was using, and is left alone.\n",
			   path);
	else
	{
		printf("Ring \"%s\" holds " UINT64_FORMAT " bytes of undrained WAL of directory \"%s\".\n",
			   path, NvwalRingDurable(ring) - NvwalRingDrained(ring), state->owner);
		return true;
	}
	return false;
}

static void
warn_of_loss(void)
{
	printf("Commits that are only in the ring will be lost.  The data directory that was\n"
		   "using it may be left corrupt, as after pg_resetwal, because its pages can be\n"
		   "newer than its pg_wal.  If it is still needed, fail over or restore a backup\n"
		   "instead; failing that, dump it and restore the dump into a new cluster.\n");
}

/* A file was opened as if it were persistent memory, and may not be. */
static bool
blank(const NvwalRing *ring, NvwalError *err)
{
	const NvwalMedium *medium = &ring->medium;

	return NvwalRingDiscard(ring, err) &&
		(medium->is_device || NvwalSyncFile(medium->fd, medium->path, err));
}

int
RunDiscard(const Arguments *arguments)
{
	static NvwalShared shared;
	NvwalRing ring = {.shared = &shared};
	NvwalMarker marker;
	NvwalError err;
	char *wal_directory = NULL;
	bool marker_readable = false;
	bool has_marker = false;
	bool has_ring = false;

	if (arguments->data_directory != NULL)
	{
		require_stopped(arguments->data_directory);
		wal_directory = psprintf("%s/pg_wal", arguments->data_directory);
		marker_readable = NvwalMarkerRead(wal_directory, &marker, &has_marker, &err);
		if (!marker_readable && err.kind != NVWAL_ERROR_DAMAGED)
			NvwalFatal(&err);
		printf("Data directory \"%s\" %s.\n", arguments->data_directory,
			   has_marker ? "was not shut down cleanly, and needs its ring" : "needs no ring");
	}
	if (arguments->ring_path != NULL)
		has_ring = examine_ring(&ring, arguments->ring_path, NULL, NULL);
	else if (has_marker && marker_readable)
		has_ring = examine_ring(&ring, marker.ring_path, &marker, arguments->data_directory);

	if (!has_marker && !has_ring)
		return NVWALCTL_OK;
	if (has_marker || shared.state.capacity == 0 || (shared.state.flags & NVWAL_IN_USE))
		warn_of_loss();
	fflush(stdout);
	if (!arguments->force)
	{
		pg_log_error("nothing was discarded");
		pg_log_error_hint("If you accept that, run this again with --force.");
		return NVWALCTL_FAILED;
	}

	/* The ring goes first: while the marker is there, running this again works. */
	if ((has_ring && !blank(&ring, &err)) ||
		(has_marker && !NvwalMarkerRemove(wal_directory, &err)))
		NvwalFatal(&err);
	printf("Discarded.\n");
	return NVWALCTL_OK;
}
