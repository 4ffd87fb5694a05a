/*
 * walview.h
 *	  One history's WAL, read from wherever its segments are.
 */
#ifndef NVWALCTL_REJOIN_WALVIEW_H
#define NVWALCTL_REJOIN_WALVIEW_H

#include "access/xlogreader.h"
#include "core/ring/ring.h"
#include "tools/nvwalctl/history.h"
#include "tools/nvwalctl/rejoin/primary.h"

typedef struct WalView
{
	History history;
	int segment_size;

	/* Where to look, in this order.  Each may be NULL. */
	const char *data_directory;
	const NvwalRing *ring; /* what it has not drained into that directory */
	const Primary *primary;
	const char *restore_command;

	/* If set, the primary's WAL is this history's only as far as "shared_end". */
	const History *primary_history;
	XLogRecPtr shared_end;

	XLogReaderState *reader;
	char *segment;
	XLogSegNo segno;	 /* of that segment, or 0 */
	const char *missing; /* the segment, if any, for want of which the last read failed */
} WalView;

extern bool ViewSegment(WalView *view, XLogSegNo segno);
extern const XLogRecord *ViewRecordAt(WalView *view, XLogRecPtr position);
extern const XLogRecord *ViewNextRecord(WalView *view);

#endif /* NVWALCTL_REJOIN_WALVIEW_H */
