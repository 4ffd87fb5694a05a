/*
 * note.h
 *	  The note that backs the marker in a WAL-only replica's folder.
 *
 * To an archiver the marker is an unknown file.  The note is no file, but an
 * extended attribute of the folder: a mode in octal, a space, and the ring's
 * path.  It is made before the marker and removed after it.
 *
 * Two more attributes back what else an archiver could take: a memory ring's
 * exposure, "yes" or "no" as in the marker; and the file that says that the
 * folder has forgotten.
 */
#ifndef NVWAL_NOTE_H
#define NVWAL_NOTE_H

#include "core/ring/marker.h"

#define NVWAL_NO_NOTE_DETAIL \
	"It has no marker, and cannot keep the extended attribute that would show whether an " \
	"archiver took one."

typedef struct NvwalNote
{
	char *ring_path; /* NULL if there is no note */
	mode_t mode;	 /* for new files */
	bool memory;	 /* this and the next are as in NvwalMarker */
	bool exposed;
	bool forgotten;	  /* even if there is no note */
	bool unsupported; /* the folder may be unable to keep one */
} NvwalNote;

extern NvwalNote NvwalReadNote(const char *folder);
extern bool NvwalFolderHasForgotten(const char *folder);
extern bool NvwalWriteNote(const char *folder, mode_t mode, const NvwalMarker *marker);
extern void NvwalNoteDrained(const char *folder);
extern void NvwalNoteForgotten(const char *folder, bool forgotten);
extern void NvwalClearNote(const char *folder);

#endif /* NVWAL_NOTE_H */
