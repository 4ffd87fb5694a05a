/*
 * undo.h
 *	  The list of what a backup has made, and removing it after a failure.
 */
#ifndef NVWAL_UNDO_H
#define NVWAL_UNDO_H

typedef enum NvwalUndoKind
{
	NVWAL_UNDO_PARENT,	  /* remove a directory, if nothing else came to live in it */
	NVWAL_UNDO_DIRECTORY, /* remove a directory and its contents */
	NVWAL_UNDO_CONTENTS,  /* empty a directory */
	NVWAL_UNDO_RING_FILE, /* remove a ring's file */
	NVWAL_UNDO_RING,	  /* leave a ring's medium blank */
	NVWAL_UNDO_SLOT,	  /* drop a replication slot on the source */
} NvwalUndoKind;

extern void NvwalUndoBegin(void);
extern void NvwalUndoNote(NvwalUndoKind kind, const char *name);
extern void NvwalUndoNoteParents(const char *path);
extern void NvwalUndoNoteDirectory(const char *path);
extern bool NvwalUndo(bool keep_directories);

#endif /* NVWAL_UNDO_H */
