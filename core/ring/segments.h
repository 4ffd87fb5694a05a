/*
 * segments.h
 *	  The directory of segment files that a ring drains into.
 */
#ifndef NVWAL_SEGMENTS_H
#define NVWAL_SEGMENTS_H

#include "core/ring/error.h"
#include "core/ring/format.h"

typedef struct NvwalSegments NvwalSegments;

/*
 * The operations are separate because a running server must create segments in
 * step with its checkpointer, and accounts for its I/O.
 */
struct NvwalSegments
{
	const char *directory;
	int segment_size;

	/* Open a segment for writing, durably creating it if need be; or -1. */
	int (*open)(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno,
				NvwalError *err);

	/* As NvwalWriteFile() and NvwalSyncFile() */
	bool (*write)(int fd, const char *path, const void *data, size_t length, off_t offset,
				  NvwalError *err);
	bool (*sync)(int fd, const char *path, NvwalError *err);

	/* Optional: in place of closing what open() returned */
	void (*done)(void);

	/*
	 * Optional: a segment is complete and durable.  After a crash, this may be
	 * called a second time for the same one.
	 */
	void (*finished)(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno,
					 bool primary);

	/* Optional: has a standby finished with a segment that the drain had begun? */
	bool (*was_removed)(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno);

	/* Optional: NvwalSegmentsHold(), for files that are not named as in pg_wal */
	bool (*holds)(const NvwalSegments *segments, const NvwalSeam *seam);
};

extern NvwalSegments NvwalPlainSegments(const char *directory, int segment_size);
extern void NvwalSegmentPath(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno,
							 char *path);
extern bool NvwalChecksumSample(const char *path, int segment_size, const NvwalSeam *seam,
								pg_crc32c *crc);
extern NvwalSeam NvwalSegmentsSeam(const NvwalSegments *segments, TimeLineID timeline,
								   XLogRecPtr position);
extern bool NvwalSegmentsHold(const NvwalSegments *segments, const NvwalSeam *seam);
extern bool NvwalSegmentWasRemoved(const NvwalSegments *segments, TimeLineID timeline,
								   XLogSegNo segno);

#endif /* NVWAL_SEGMENTS_H */
