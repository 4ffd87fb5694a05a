/*
 * marker.h
 *	  The file in pg_wal that says "some of my WAL may be in a ring".
 *
 * It is text, so that an operator can read it:
 *
 *	  NVWAL MARKER 2
 *	  TOKEN: 32 hexadecimal digits
 *	  BACKUP LABEL: 16 hexadecimal digits
 *	  RING: a path, up to the file's final newline
 *
 * Version 2 says that nothing in the directory is ahead of pg_wal, so that it is
 * sound without its ring.  Version 1 has the same fields and does not say so.
 *
 * Version 3 is that of a memory ring.  Before RING it has the line
 *
 *	  EXPOSED: yes or no
 *
 * A ring's owner is *exposed* from before it first sends or acknowledges undrained
 * WAL, until it has stopped that and has drained.  If a reboot takes the ring of
 * one that is not, nobody can miss what it held.
 */
#ifndef NVWAL_MARKER_H
#define NVWAL_MARKER_H

#include "core/ring/error.h"
#include "core/ring/format.h"

#define NVWAL_MARKER_FILE "nvwal_marker"
#define NVWAL_MARKER_VERSION 3 /* the newest */

typedef struct NvwalMarker
{
	uint8 token[NVWAL_TOKEN_SIZE];
	uint64 backup_label; /* hash of the one there at the claim, or 0 */
	char ring_path[MAXPGPATH];
	bool pages_may_lead; /* it was read, and is of version 1 */
	bool memory;		 /* it is of version 3 */
	bool exposed;
} NvwalMarker;

extern bool NvwalMarkerParse(const char *text, const char *path, NvwalMarker *marker,
							 NvwalError *err);
extern bool NvwalMarkerRead(const char *wal_directory, NvwalMarker *marker, bool *found,
							NvwalError *err);
extern bool NvwalMarkerCreate(const char *wal_directory, const NvwalMarker *marker,
							  NvwalError *err);
extern bool NvwalMarkerRemove(const char *wal_directory, NvwalError *err);

/*
 * The file that says "I have gone on without my ring"
 *
 * Such a directory's owner may have sent or acknowledged WAL that it no longer
 * has.  The file's contents mean nothing.  It stays until the owner can no longer
 * write other WAL in the same place: until it has caught up as a replica, or has
 * begun a new timeline.
 */
#define NVWAL_FORGOTTEN_FILE "nvwal_forgotten"

extern bool NvwalHasForgotten(const char *wal_directory);
extern bool NvwalSetForgotten(const char *wal_directory, NvwalError *err);
extern bool NvwalClearForgotten(const char *wal_directory, NvwalError *err);

/*
 * The file that adds "and nobody has accepted the loss"
 *
 * It stands beside that one in a server that was exposed, lost its memory ring, and
 * went on by itself as a standby.  It goes with it, or when an operator has refilled
 * the server or has given the WAL up.
 */
#define NVWAL_MUST_NOT_LEAD_FILE "nvwal_must_not_lead"

#define NVWAL_MUST_NOT_LEAD_DETAIL \
	"It lost its memory ring while that held acknowledged WAL, and has not caught up with a " \
	"primary since."
#define NVWAL_MUST_NOT_LEAD_HINT \
	"Let it follow a primary, or promote another standby.  Failing that, stop it and run " \
	"\"nvwalctl refill\", or give those commits up with \"nvwalctl discard -D DIR --force\"."

extern bool NvwalMayLead(const char *wal_directory);
extern bool NvwalForbidLeading(const char *wal_directory, NvwalError *err);
extern bool NvwalAllowLeading(const char *wal_directory, NvwalError *err);

#endif /* NVWAL_MARKER_H */
