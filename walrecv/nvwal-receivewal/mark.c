/*
 * mark.c
 *	  Keeping the marker, in a folder that archivers sweep.
 *
 * The note (core/frontend/note.h) says where the ring is.  The ring, which names
 * its owner, then has all that a new marker needs.  If the ring is lost too, the
 * folder has forgotten (core/ring/marker.h) until it has caught up again.
 *
 * A memory ring goes with every reboot, so its note also has the exposure, which
 * is all that matters of its marker then.
 */
#include "postgres_fe.h"

#include <sys/stat.h>

#include "common/file_perm.h"
#include "common/logging.h"
#include "core/frontend/note.h"
#include "core/frontend/report.h"
#include "core/ring/claim.h"
#include "core/ring/config.h"
#include "core/ring/header.h"
#include "core/ring/marker.h"
#include "core/ring/ownership.h"
#include "streamutil.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

/* Where the server's WAL ended when we connected, if the folder has forgotten */
static XLogRecPtr regained_at;

/* The marker is enough to go on with, unless the note would contradict it. */
static bool
write_note(const NvwalMarker *marker, NvwalError *err)
{
	static bool warned;
	NvwalNote left;

	if (NvwalWriteNote(arguments.directory, pg_file_create_mode, marker))
		return true;
	NvwalFail(err, NVWAL_ERROR_SYSTEM,
			  "could not set an extended attribute on directory \"%s\": %m", arguments.directory);
	left = NvwalReadNote(arguments.directory);
	pg_free(left.ring_path);
	if (marker->exposed && left.memory && !left.exposed)
		return false;
	if (warned)
		return true;
	warned = true;
	pg_log_warning("%s", err->message);
	if (marker->memory)
		pg_log_warning_hint("Let no archiver take the marker: after a reboot, nothing else shows "
							"whether WAL went with the ring.");
	else
		pg_log_warning_hint("Use --drain with --nvwal-path, in case an archiver takes the marker.");
	return true;
}

/* Creating the marker syncs the directory, and so the note. */
static bool
write_marker(const NvwalMarker *marker, NvwalError *err)
{
	return write_note(marker, err) &&
		DESPITE_SWEEPS(NvwalMarkerCreate(arguments.directory, marker, err), err);
}

bool
MarkFolder(const NvwalRing *ring, bool exposed, NvwalError *err)
{
	NvwalMarker marker = NvwalMarkerOf(ring, 0);

	marker.exposed = exposed;
	return write_marker(&marker, err);
}

/* An archiver that takes it once will do so again, which is not worth a warning each time. */
static bool
put_marker_back(const NvwalMarker *marker, NvwalError *err)
{
	static bool warned;

	if (!warned)
		pg_log_warning("file \"%s/%s\" was moved or changed, and is written again",
					   arguments.directory, NVWAL_MARKER_FILE);
	warned = true;
	return write_marker(marker, err);
}

bool
SetFolderForgotten(NvwalError *err)
{
	NvwalNoteForgotten(arguments.directory, true);
	return DESPITE_SWEEPS(NvwalSetForgotten(arguments.directory, err), err);
}

/* At a start, put back the file that says so, or back up one that somebody else has made. */
void
RecoverForgotten(void)
{
	NvwalNote note = NvwalReadNote(arguments.directory);
	NvwalError err;

	pg_free(note.ring_path);
	if (NvwalHasForgotten(arguments.directory))
		NvwalNoteForgotten(arguments.directory, true);
	else if (note.forgotten)
	{
		while (!SetFolderForgotten(&err))
			AwaitDiskOrFail(&err);
	}
}

/*
 * At each connection.  The server has all that was ever acknowledged to it.  But only a
 * primary is told of what a memory ring alone holds, and a standby may lack that too.
 */
void
ExpectToRegain(XLogRecPtr server_position, bool from_primary)
{
	RecoverForgotten();
	if (!NvwalHasForgotten(arguments.directory))
		regained_at = InvalidXLogRecPtr;
	else
		regained_at = from_primary || !arguments.ring.memory ? server_position : PG_UINT64_MAX;
}

/* At each timeline.  A standby that has been promoted can end the forgetting after all. */
bool
NoticePromotion(PGconn *server)
{
	return regained_at != PG_UINT64_MAX || !MayBePrimary(server) ||
		RunIdentifySystem(server, NULL, NULL, &regained_at, NULL);
}

/* Say that the folder has forgotten until the stream has caught up, whatever an archiver does. */
bool
TendForgotten(const NvwalRing *ring, NvwalError *err)
{
	XLogRecPtr kept = NvwalRingIsMemory(ring) ? NvwalRingDrained(ring) : NvwalRingDurable(ring);

	if (XLogRecPtrIsInvalid(regained_at))
		return true;
	if (NvwalRingTimeline(ring) == 0 || kept < regained_at)
		return NvwalHasForgotten(arguments.directory) || SetFolderForgotten(err);
	regained_at = InvalidXLogRecPtr;
	NvwalNoteForgotten(arguments.directory, false);
	return NvwalClearForgotten(arguments.directory, err);
}

/* For a ring that is in use. */
bool
TendMarker(const NvwalRing *ring, NvwalError *err)
{
	NvwalMarker right = NvwalMarkerOf(ring, 0);
	NvwalMarker marker;
	bool found;

	right.exposed = IsExposed();
	return (NvwalMarkerRead(arguments.directory, &marker, &found, err) && found &&
			memcmp(marker.token, right.token, NVWAL_TOKEN_SIZE) == 0 &&
			(marker.exposed || !right.exposed)) ||
		put_marker_back(&right, err);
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

/* Write the marker, with what the note knows of a memory ring. */
static void
restore_marker(NvwalMarker marker, const NvwalNote *note)
{
	NvwalError err;

	marker.memory = note->memory;
	marker.exposed = note->exposed;
	if (!put_marker_back(&marker, &err))
		NvwalFatal(&err);
}

/*
 * After a crash, put back a marker that was taken or damaged, and say whether
 * that was done for a ring that is there.  "ring_path" is the user's, or NULL.  A folder with
 * neither note nor WAL gets none, because it may be a mount point with nothing mounted.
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
	bool readable = NvwalMarkerRead(arguments.directory, &marker, &found, &err);

	inherit_file_mode(&note);

	/* It may be an older one, which someone has moved back. */
	if (readable && found && marker.memory && !marker.exposed && note.exposed)
		restore_marker(marker, &note);
	if (readable ? found : err.kind != NVWAL_ERROR_DAMAGED)
		return false;

	if (!peek_at_own_ring(&ring, note.ring_path) &&
		!(peek_at_own_ring(&ring, ring_path) && (shared.state.flags & NVWAL_IN_USE) &&
		  (note.ring_path != NULL || NvwalNamesRing(arguments.directory, ring_path))))
	{
		/* The marker of a memory ring that has gone needs no token. */
		if (note.memory && NvwalNothingAt(note.ring_path))
		{
			marker = (NvwalMarker){0};
			strlcpy(marker.ring_path, note.ring_path, sizeof(marker.ring_path));
			restore_marker(marker, &note);
		}
		return false;
	}

	if (!(shared.state.flags & NVWAL_IN_USE))
	{
		NvwalClearNote(arguments.directory);
		return false;
	}
	restore_marker(NvwalMarkerOf(&ring, 0), &note);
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
		if (!SetFolderForgotten(&err))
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
