/*
 * history.c
 *	  The timelines that lead to a server's or a folder's newest one.
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "tools/nvwalctl/history.h"
#include "tools/nvwalctl/output.h"

/* pg_rewind's; its header declares that program's globals too. */
extern TimeLineHistoryEntry *rewind_parseTimeLineHistory(char *buffer, TimeLineID targetTLI,
														 int *nentries);

static const NvwalError *if_parser_exits;

/* The parser exits on a bad line, and names no file. */
static void
report_parser_exit(void)
{
	if (if_parser_exits != NULL)
		OutputFailure(if_parser_exits);
}

/* "text" is the timeline's history file, or NULL if it has none. */
History
ParseHistory(const char *text, TimeLineID timeline, const char *label)
{
	static bool registered;
	History history = {.text = text != NULL ? text : ""};
	char *copy = pstrdup(history.text);
	NvwalError err;

	registered = registered || atexit(report_parser_exit) == 0;
	NvwalFail(&err, NVWAL_ERROR_DAMAGED, "the history file of timeline %u in \"%s\" is damaged",
			  timeline, label);
	NvwalHint(&err, "Replace it with another server's copy.");

	if_parser_exits = &err;
	history.entries = rewind_parseTimeLineHistory(copy, timeline, &history.count);
	if_parser_exits = NULL;
	pfree(copy);
	return history;
}

/* The part that ends with "timeline".  It is empty if there is no such timeline. */
History
HistoryUpTo(const History *history, TimeLineID timeline)
{
	History part = {history->entries, history->count, ""};

	while (part.count > 0 && NewestTimeline(&part) != timeline)
		part.count--;
	return part;
}

/* Is "later" the same history, or one that goes on from it? */
bool
HistoryLeadsTo(const History *earlier, const History *later)
{
	for (int i = 0; i < earlier->count; i++)
	{
		if (i == later->count || earlier->entries[i].tli != later->entries[i].tli ||
			earlier->entries[i].begin != later->entries[i].begin)
			return false;
	}
	return true;
}

/* The timeline of WAL that ends at "end". */
TimeLineID
TimelineBefore(const History *history, XLogRecPtr end)
{
	int index = 0;

	while (TimelineEnd(history, index) < end)
		index++;
	return history->entries[index].tli;
}

char *
HistoryFileName(TimeLineID timeline)
{
	char name[MAXFNAMELEN];

	TLHistoryFileName(name, timeline);
	return pstrdup(name);
}

/* The segment in which a timeline begins has a copy of its parent's part. */
TimeLineID
TimelineOfSegment(const History *history, XLogSegNo segno, int segment_size)
{
	int i = history->count - 1;

	while (history->entries[i].begin / segment_size > segno)
		i--;
	return history->entries[i].tli;
}

char *
SegmentOfHistory(const History *history, XLogSegNo segno, int segment_size)
{
	char name[MAXFNAMELEN];

	XLogFileName(name, TimelineOfSegment(history, segno, segment_size), segno, segment_size);
	return pstrdup(name);
}

/* NULL, and the "" that libpq gives for a null, are InvalidXLogRecPtr. */
XLogRecPtr
LsnFromText(const char *text)
{
	char *rest;
	uint64 high = strtoul(text != NULL ? text : "", &rest, 16);

	return *rest == '/' ? high << 32 | strtoul(rest + 1, NULL, 16) : InvalidXLogRecPtr;
}
