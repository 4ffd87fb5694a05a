/*
 * mark.h
 *	  Keeping the marker, in a folder that archivers sweep.
 */
#ifndef NVWAL_RECEIVEWAL_MARK_H
#define NVWAL_RECEIVEWAL_MARK_H

#include "core/ring/ring.h"

/* The note that backs the marker: a mode in octal, a space, and the ring's path */
#define NOTE_ATTRIBUTE "user.nvwal_ring"

extern bool MarkFolder(const NvwalRing *ring, NvwalError *err);
extern bool TendMarker(const NvwalRing *ring, NvwalError *err);
extern void ClearFolderNote(void);
extern bool RecoverMarker(const char *ring_path);
extern void CheckFolderNote(bool ring_was_named);

#endif /* NVWAL_RECEIVEWAL_MARK_H */
