/*
 * note.h
 *	  The note that backs the marker in a WAL-only replica's folder.
 *
 * To an archiver the marker is an unknown file.  The note is no file, but an
 * extended attribute of the folder: a mode in octal, a space, and the ring's
 * path.  It is made before the marker and removed after it.
 */
#ifndef NVWAL_NOTE_H
#define NVWAL_NOTE_H

#define NVWAL_NO_NOTE_DETAIL \
	"It has no marker, and cannot keep the extended attribute that would show whether an " \
	"archiver took one."

typedef struct NvwalNote
{
	char *ring_path;  /* NULL if there is no note */
	mode_t mode;	  /* for new files */
	bool unsupported; /* the folder may be unable to keep one */
} NvwalNote;

extern NvwalNote NvwalReadNote(const char *folder);
extern bool NvwalWriteNote(const char *folder, mode_t mode, const char *ring_path);
extern void NvwalClearNote(const char *folder);

#endif /* NVWAL_NOTE_H */
