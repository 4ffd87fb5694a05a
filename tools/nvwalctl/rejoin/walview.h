/*
 * walview.h
 *	  One history's WAL, read from wherever its segments are.
 */
#ifndef NVWALCTL_REJOIN_WALVIEW_H
#define NVWALCTL_REJOIN_WALVIEW_H

#include "access/timeline.h"
#include "access/xlogreader.h"
#include "core/ring/ring.h"
#include "tools/nvwalctl/rejoin/primary.h"

/* A timeline and its ancestors, the oldest first */
typedef struct Lineage
{
	TimeLineHistoryEntry *entries;
	int count;
	TimeLineID timeline;
	const char *text; /* of its history file */
} Lineage;

typedef struct WalView
{
	Lineage lineage;
	int segment_size;

	/* Where to look, in this order.  Each may be NULL. */
	const char *data_directory;
	const NvwalRing *ring; /* what it has not drained into that directory */
	const Primary *primary;
	const char *restore_command;

	/* If set, the primary's WAL is this history's only as far as "shared_end". */
	const Lineage *primary_lineage;
	XLogRecPtr shared_end;

	XLogReaderState *reader;
	char *segment;
	XLogSegNo segno;	 /* of that segment, or 0 */
	const char *missing; /* the segment, if any, for want of which the last read failed */
} WalView;

extern char *HistoryFileName(TimeLineID timeline);
extern Lineage ParseLineage(TimeLineID timeline, const char *text, const char *where);
extern char *SegmentOfLineage(const Lineage *lineage, XLogSegNo segno, int segment_size);

extern bool ViewSegment(WalView *view, XLogSegNo segno);
extern const XLogRecord *ViewRecordAt(WalView *view, XLogRecPtr position);
extern const XLogRecord *ViewNextRecord(WalView *view);

#endif /* NVWALCTL_REJOIN_WALVIEW_H */
