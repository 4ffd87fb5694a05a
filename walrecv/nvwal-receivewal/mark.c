/*
 * mark.c
 *	  Keeping the marker, in a folder that archivers sweep.
 *
 * The note (core/frontend/note.h) says where the ring is.  The ring, which names
 * its owner, then has all that a new marker needs.  If the ring is lost too, the
 * folder has forgotten (core/ring/marker.h) until it has caught up again.
 */
#include "postgres_fe.h"

#include <sys/stat.h>

#include "common/file_perm.h"
#include "common/logging.h"
#include "core/frontend/note.h"
#include "core/frontend/report.h"
#include "core/ring/config.h"
#include "core/ring/header.h"
#include "core/ring/marker.h"
#include "core/ring/ownership.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

/* Where the server's WAL ended when we connected, if the folder has forgotten */
static XLogRecPtr regained_at;

static void
write_note(const NvwalRing *ring)
{
	static bool warned;

	if (NvwalWriteNote(arguments.directory, pg_file_create_mode, ring->medium.path) || warned)
		return;
	warned = true;
	pg_log_warning("could not set an extended attribute on directory \"%s\": %m",
				   arguments.directory);
	pg_log_warning_hint("Use --drain with --nvwal-path, in case an archiver takes the marker.");
}

/* Creating the marker syncs the directory, and so the note. */
bool
MarkFolder(const NvwalRing *ring, NvwalError *err)
{
	NvwalMarker marker = {0};

	memcpy(marker.token, ring->shared->state.token, NVWAL_TOKEN_SIZE);
	strlcpy(marker.ring_path, ring->medium.path, sizeof(marker.ring_path));
	write_note(ring);
	return DESPITE_SWEEPS(NvwalMarkerCreate(arguments.directory, &marker, err), err);
}

/* An archiver that takes it once will do so again, which is not worth a warning each time. */
static bool
put_marker_back(const NvwalRing *ring, NvwalError *err)
{
	static bool warned;

	if (!warned)
		pg_log_warning("file \"%s/%s\" was moved or changed, and is written again",
					   arguments.directory, NVWAL_MARKER_FILE);
	warned = true;
	return MarkFolder(ring, err);
}

/* At each connection.  The server has all that was ever acknowledged to it. */
void
ExpectToRegain(XLogRecPtr server_position)
{
	regained_at = NvwalHasForgotten(arguments.directory) ? server_position : InvalidXLogRecPtr;
}

/* Say that the folder has forgotten until the stream has caught up, whatever an archiver does. */
bool
TendForgotten(const NvwalRing *ring, NvwalError *err)
{
	if (XLogRecPtrIsInvalid(regained_at))
		return true;
	if (NvwalRingTimeline(ring) == 0 || NvwalRingDurable(ring) < regained_at)
		return NvwalHasForgotten(arguments.directory) ||
			DESPITE_SWEEPS(NvwalSetForgotten(arguments.directory, err), err);
	regained_at = InvalidXLogRecPtr;
	return NvwalClearForgotten(arguments.directory, err);
}

/* For a ring that is in use. */
bool
TendMarker(const NvwalRing *ring, NvwalError *err)
{
	NvwalMarker marker;
	bool found;

	return (NvwalMarkerRead(arguments.directory, &marker, &found, err) && found &&
			memcmp(marker.token, ring->shared->state.token, NVWAL_TOKEN_SIZE) == 0) ||
		put_marker_back(ring, err);
}

/* With no server to ask, go on with the group access that the last one had. */
static void
inherit_file_mode(const NvwalNote *note)
{
	char path[MAXPGPATH];
	struct stat st;

	snprintf(path, sizeof(path), "%s/%s", arguments.directory, NVWAL_MARKER_FILE);
	if ((stat(path, &st) == 0 ? st.st_mode : note->mode) & S_IRGRP)
		SetDataDirectoryCreatePerm(PG_DIR_MODE_GROUP);
	umask(pg_mode_mask);
}

static bool
peek_at_own_ring(NvwalRing *ring, const char *path)
{
	return path != NULL && NvwalPeekAt(ring, path) &&
		NvwalSameDirectory(ring->shared->state.owner, arguments.directory);
}

/*
 * After a crash, put back a marker that was taken or damaged, and say whether
 * that was done.  "ring_path" is the user's, or NULL.  A folder with neither note
 * nor WAL gets none, because it may be a mount point with nothing mounted.
 */
bool
RecoverMarker(const char *ring_path)
{
	NvwalShared shared;
	NvwalRing ring = {.shared = &shared};
	NvwalMarker marker;
	NvwalError err;
	NvwalNote note = NvwalReadNote(arguments.directory);
	bool found;

	inherit_file_mode(&note);
	if (NvwalMarkerRead(arguments.directory, &marker, &found, &err)
			? found
			: err.kind != NVWAL_ERROR_DAMAGED)
		return false;
	if (!peek_at_own_ring(&ring, note.ring_path) &&
		!(peek_at_own_ring(&ring, ring_path) && (shared.state.flags & NVWAL_IN_USE) &&
		  (note.ring_path != NULL || NvwalNamesRing(arguments.directory, ring_path))))
		return false;

	if (!(shared.state.flags & NVWAL_IN_USE))
	{
		NvwalClearNote(arguments.directory);
		return false;
	}
	if (!put_marker_back(&ring, &err))
		NvwalFatal(&err);
	return true;
}

/*
 * For a folder that is left without a marker.  If it has a note, then either an
 * archiver took the marker, or the user did, to give up a lost ring.  A stream
 * can go on in both cases, but --drain must not call the folder complete.
 */
void
CheckFolderNote(bool ring_was_named)
{
	NvwalNote note = NvwalReadNote(arguments.directory);
	NvwalError err;

	if (note.ring_path != NULL && arguments.action == ACTION_STREAM)
	{
		pg_log_warning("going on without ring \"%s\": the server must send its WAL again",
					   note.ring_path);

		/* This must be durable before a new ring's note replaces the old one. */
		if (!NvwalSetForgotten(arguments.directory, &err))
			NvwalFatal(&err);
	}
	else if (note.ring_path != NULL)
	{
		pg_log_error("directory \"%s\" has lost its marker, and its ring is not at \"%s\"",
					 arguments.directory, note.ring_path);
		pg_log_error_detail("Its newest commits may be only in that ring.");
		pg_log_error_hint("Attach the ring, and name it with --nvwal-path.  If it is lost, start "
						  "without --drain, so that a server sends that WAL again.");
		exit(1);
	}
	else if (note.unsupported && !ring_was_named && arguments.action == ACTION_DRAIN)
	{
		pg_log_error("could not tell whether directory \"%s\" needs its ring", arguments.directory);
		pg_log_error_detail(NVWAL_NO_NOTE_DETAIL);
		pg_log_error_hint("Name the ring with --nvwal-path.");
		exit(1);
	}
}
