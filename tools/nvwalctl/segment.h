/*
 * segment.h
 *	  Checks on a WAL segment that is held in memory.
 */
#ifndef NVWALCTL_SEGMENT_H
#define NVWALCTL_SEGMENT_H

#include "core/ring/format.h"

typedef struct Segment
{
	const NvwalState *state; /* of the ring that it is for */
	XLogRecPtr start;
	XLogRecPtr end; /* of the WAL in it; it has room for a whole segment */
	char *bytes;
} Segment;

extern bool SegmentHasPage(const Segment *segment, XLogRecPtr position);
extern bool SegmentIsForeign(const Segment *segment);
extern bool SegmentHasRecordAt(const Segment *segment, XLogRecPtr position);
extern bool SegmentLeadsTo(const Segment *segment, const NvwalSeam *seam);

#endif /* NVWALCTL_SEGMENT_H */
