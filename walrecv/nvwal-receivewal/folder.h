/*
 * folder.h
 *	  The folder's segment files, in pg_receivewal's layout.
 */
#ifndef NVWAL_RECEIVEWAL_FOLDER_H
#define NVWAL_RECEIVEWAL_FOLDER_H

#include "core/ring/segments.h"

#define PARTIAL_SUFFIX ".partial"

extern NvwalSegments FolderSegments(int segment_size);
extern bool FolderHolds(const NvwalSegments *segments, const NvwalSeam *seam);

#endif /* NVWAL_RECEIVEWAL_FOLDER_H */
