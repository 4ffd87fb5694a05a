/*
 * folder.h
 *	  The folder's segment files, in pg_receivewal's layout.
 */
#ifndef NVWAL_RECEIVEWAL_FOLDER_H
#define NVWAL_RECEIVEWAL_FOLDER_H

#include "core/ring/segments.h"

#define PARTIAL_SUFFIX ".partial"

/* For a server that no longer has WAL that it once sent */
#define LOST_WAL_DETAIL "The server has lost WAL, or was put back to an earlier state."
#define LOST_WAL_HINT \
	"To get those commits back, restore a base backup with this directory.  To go on without them, use an empty directory and take a new base backup."

extern void LockFolder(void);
extern NvwalSegments FolderSegments(int segment_size);
extern bool PartialGoesBeyond(const NvwalSegments *segments, TimeLineID timeline,
							  XLogRecPtr position);

#endif /* NVWAL_RECEIVEWAL_FOLDER_H */
