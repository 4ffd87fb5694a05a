/*
 * mark.h
 *	  Keeping the marker, in a folder that archivers sweep.
 */
#ifndef NVWAL_RECEIVEWAL_MARK_H
#define NVWAL_RECEIVEWAL_MARK_H

#include "core/ring/ring.h"

extern bool MarkFolder(const NvwalRing *ring, NvwalError *err);
extern bool TendMarker(const NvwalRing *ring, NvwalError *err);
extern void ExpectToRegain(XLogRecPtr server_position);
extern bool TendForgotten(const NvwalRing *ring, NvwalError *err);
extern bool RecoverMarker(const char *ring_path);
extern void CheckFolderNote(bool ring_was_named);

#endif /* NVWAL_RECEIVEWAL_MARK_H */
