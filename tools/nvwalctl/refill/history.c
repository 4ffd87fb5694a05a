/*
 * history.c
 *	  The timelines that lead to a source's newest one.
 */
#include "postgres.h"

#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/refill/history.h"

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
	char *copy = pstrdup(text != NULL ? text : "");
	History history;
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
	History part = *history;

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
