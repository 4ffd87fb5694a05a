/*
 * history.h
 *	  The timelines that lead to a server's or a folder's newest one.
 */
#ifndef NVWALCTL_HISTORY_H
#define NVWALCTL_HISTORY_H

#include "access/timeline.h"

/* Oldest first.  The last one has no end. */
typedef struct History
{
	TimeLineHistoryEntry *entries;
	int count;
	const char *text; /* of the history file that was parsed, or "" */
} History;

extern History ParseHistory(const char *text, TimeLineID timeline, const char *label);
extern History HistoryUpTo(const History *history, TimeLineID timeline);
extern bool HistoryLeadsTo(const History *earlier, const History *later);
extern TimeLineID TimelineBefore(const History *history, XLogRecPtr end);
extern TimeLineID TimelineOfSegment(const History *history, XLogSegNo segno, int segment_size);
extern char *SegmentOfHistory(const History *history, XLogSegNo segno, int segment_size);
extern char *HistoryFileName(TimeLineID timeline);
extern XLogRecPtr LsnFromText(const char *text);

static inline TimeLineID
NewestTimeline(const History *history)
{
	return history->entries[history->count - 1].tli;
}

/* Where the history leaves its entry number "index", which the last one never is. */
static inline XLogRecPtr
TimelineEnd(const History *history, int index)
{
	return index == history->count - 1 ? PG_UINT64_MAX : history->entries[index].end;
}

#endif /* NVWALCTL_HISTORY_H */
