/*
 * partial.h
 *	  The segment that the ring is being drained into.
 */
#ifndef NVWAL_RECEIVEWAL_PARTIAL_H
#define NVWAL_RECEIVEWAL_PARTIAL_H

#include "core/ring/segments.h"
#include "walrecv/nvwal-receivewal/folder.h"

/* All of these are for whoever may drain. */
extern NvwalSegments FolderSegments(int segment_size);
extern void OpenPartial(const Segment *segment, Contents contents);
extern bool TendPartial(NvwalError *err);
extern bool ClosePartial(NvwalError *err);

#endif /* NVWAL_RECEIVEWAL_PARTIAL_H */
