/*
 * history.h
 *	  The timelines that lead to a source's newest one.
 */
#ifndef REFILL_HISTORY_H
#define REFILL_HISTORY_H

#include "access/timeline.h"

/* Oldest first.  The last one has no end. */
typedef struct History
{
	TimeLineHistoryEntry *entries;
	int count;
} History;

extern History ParseHistory(const char *text, TimeLineID timeline, const char *label);
extern History HistoryUpTo(const History *history, TimeLineID timeline);
extern bool HistoryLeadsTo(const History *earlier, const History *later);
extern TimeLineID TimelineBefore(const History *history, XLogRecPtr end);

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

#endif /* REFILL_HISTORY_H */
