/*
 * survey.c
 *	  Finding out what the sources can add to a directory's WAL.  Nothing is written.
 *
 * One walk goes from the directory's last checkpoint to the end of the WAL, and
 * asks everyone for each record.  All who have it must have the same bytes, and
 * one is enough to go on, so an archive and a standby can each supply a part.
 */
#include "postgres.h"

#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/refill/survey.h"

pg_noreturn static void
refuse_history(const Survey *survey, const Source *a, const Source *b, const char *detail)
{
	const Source *own = survey->sources[0];
	NvwalError err;

	if (a == own || b == own)
	{
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "\"%s\" has another history than the data directory",
				  (a == own ? b : a)->label);
		NvwalHint(&err, REJOIN_HINT);
	}
	else
	{
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "sources \"%s\" and \"%s\" have different histories",
				  a->label, b->label);
		NvwalHint(&err, "Leave out the one whose history this server is not to have.");
	}
	NvwalDetail(&err, "%s", detail);
	Fail(&err);
}

/* Two servers must not both lead, and crash recovery follows no later timeline. */
static void
require_no_successor(const Source *own, const Source *source)
{
	TimeLineID timeline = NewestTimeline(&source->history);
	NvwalError err;

	if (timeline > NewestTimeline(&own->history))
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "\"%s\" shows a promotion past this primary",
				  source->label);
	else if (source->is_primary)
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "\"%s\" is running as a primary", source->label);
	else
		return;
	NvwalDetail(&err, "It is on timeline %u, and the data directory is on timeline %u.", timeline,
				NewestTimeline(&own->history));
	NvwalHint(&err, REJOIN_HINT);
	Fail(&err);
}

/* A source on an earlier timeline must not have gone on where "leader" left it. */
static void
require_before_fork(const Survey *survey, Source *source, const Source *leader)
{
	XLogRecPtr fork = TimelineEnd(&leader->history, source->history.count - 1);

	if (source->history.count < leader->history.count &&
		!XLogRecPtrIsInvalid(RecordBeyond(source, fork)))
		refuse_history(survey, source, leader,
					   psprintf("\"%s\" left timeline %u at %X/%X, and \"%s\" went on with it.",
								leader->label, NewestTimeline(&source->history),
								LSN_FORMAT_ARGS(fork), source->label));
}

static void
compare_histories(Survey *survey)
{
	const Source *leader = survey->sources[0];

	for (int i = 1; i < survey->count; i++)
	{
		const Source *source = survey->sources[i];

		if (!survey->standby)
			require_no_successor(survey->sources[0], source);
		if (HistoryLeadsTo(&source->history, &leader->history))
			continue;
		if (!HistoryLeadsTo(&leader->history, &source->history))
			refuse_history(
				survey, leader, source,
				psprintf(
					"Timeline %u of \"%s\" and timeline %u of \"%s\" are on different branches.",
					NewestTimeline(&leader->history), leader->label,
					NewestTimeline(&source->history), source->label));
		leader = source;
	}
	for (int i = 0; i < survey->count; i++)
		require_before_fork(survey, survey->sources[i], leader);
	survey->history = &leader->history;
}

/* The reader has put a record together only if it crosses a page. */
static const char *
record_bytes(const XLogReaderState *reader)
{
	size_t offset = reader->ReadRecPtr % XLOG_BLCKSZ;

	return offset + XLogRecGetTotalLen(reader) > XLOG_BLCKSZ ? reader->readRecordBuf
															 : reader->readBuf + offset;
}

static bool
same_record(const XLogReaderState *a, const XLogReaderState *b)
{
	return a->ReadRecPtr == b->ReadRecPtr && XLogRecGetTotalLen(a) == XLogRecGetTotalLen(b) &&
		memcmp(record_bytes(a), record_bytes(b), XLogRecGetTotalLen(a)) == 0;
}

static bool
follows_last(const Survey *survey, const XLogReaderState *reader)
{
	return XLogRecPtrIsInvalid(survey->last) || XLogRecGetPrev(reader) == survey->last;
}

/*
 * Has the source got the next record?  If not, it is left alone until it may
 * have one again.  A hole, such as a power cut leaves, is for the others to fill.
 */
static bool
has_next_record(const Survey *survey, Source *source)
{
	XLogRecPtr at = survey->end;
	XLogRecPtr later;
	NvwalError err;

	if (at < source->absent_until)
		return false;
	if (ReadRecordAt(source->reader, at) && follows_last(survey, source->reader))
		return true;
	later = RecordInSegment(source, at);
	source->absent_until = XLogRecPtrIsInvalid(later)
		? at - at % SegmentSize(source) + SegmentSize(source)
		: later - later % XLOG_BLCKSZ;
	if (XLogRecPtrIsInvalid(later) || !XLogRecPtrIsInvalid(source->end) ||
		source == survey->sources[0])
		return false;

	/* It has never agreed with us, and its records begin in other places than ours. */
	NvwalFail(&err, NVWAL_ERROR_REFUSED, "\"%s\" has another history, or is damaged",
			  source->label);
	NvwalDetail(&err, "It has later WAL, but not the record that belongs at %X/%X.",
				LSN_FORMAT_ARGS(at));
	NvwalHint(&err, REJOIN_HINT);
	Fail(&err);
}

/* Go on to "to", with the source's WAL. */
static void
advance(Survey *survey, Source *source, XLogRecPtr to)
{
	Piece *last = survey->piece_count > 0 ? &survey->pieces[survey->piece_count - 1] : NULL;

	if (last != NULL && last->source == source && last->to == survey->end)
		last->to = to;
	else if (source != survey->sources[0])
	{
		survey->pieces = repalloc_array(survey->pieces, Piece, survey->piece_count + 1);
		survey->pieces[survey->piece_count++] = (Piece){source, survey->end, to};
	}
	survey->end = to;
}

static bool
take_whole_record(Survey *survey)
{
	Source *first = NULL;

	for (int i = 0; i < survey->count; i++)
	{
		Source *source = survey->sources[i];

		if (!has_next_record(survey, source))
			continue;
		source->end = source->reader->EndRecPtr;
		if (first == NULL)
			first = source;
		else if (!same_record(first->reader, source->reader))
			refuse_history(survey, first, source,
						   psprintf("Their WAL differs at %X/%X.", LSN_FORMAT_ARGS(survey->end)));
	}
	if (first == NULL)
		return false;
	survey->last = first->reader->ReadRecPtr;
	advance(survey, first, first->end);
	return true;
}

/* One source's segments may end, and another's begin, in the middle of a record. */
typedef struct Splice
{
	Source *head;
	Source *tail;
	XLogRecPtr joint;
} Splice;

static int
read_spliced_page(XLogReaderState *reader, XLogRecPtr page, int needed, XLogRecPtr record,
				  char *buffer)
{
	const Splice *splice = reader->private_data;

	return CopyPage(page < splice->joint ? splice->head : splice->tail, page, buffer);
}

static bool
take_spliced_record(Survey *survey, Source *head, Source *tail)
{
	uint32 size = SegmentSize(head);
	Splice splice = {head, tail, survey->end - survey->end % size + size};
	XLogReaderState *reader = NewReader(head, read_spliced_page, &splice);
	bool found;

	while (SourcePage(head, splice.joint) != NULL && SourcePage(tail, splice.joint) == NULL)
		splice.joint += size;
	found = ReadRecordAt(reader, survey->end) && follows_last(survey, reader) &&
		reader->EndRecPtr > splice.joint;
	if (found)
	{
		survey->last = reader->ReadRecPtr;
		advance(survey, head, splice.joint);
		advance(survey, tail, reader->EndRecPtr);
		tail->end = survey->end;
	}
	XLogReaderFree(reader);
	return found;
}

static bool
take_record(Survey *survey)
{
	if (take_whole_record(survey))
		return true;
	for (int head = 0; head < survey->count; head++)
	{
		for (int tail = 0; tail < survey->count; tail++)
		{
			if (head != tail &&
				take_spliced_record(survey, survey->sources[head], survey->sources[tail]))
				return true;
		}
	}
	return false;
}

/* Refuses sources of another history, and ones that disagree. */
void
SurveySources(Survey *survey)
{
	const Source *own = survey->sources[0];
	XLogRecPtr redo = own->control->checkPointCopy.redo;
	NvwalError err;

	ShowProgress("comparing WAL", redo);
	compare_histories(survey);
	survey->end = survey->own_end = survey->own_last = redo;
	while (take_record(survey))
	{
		if (survey->piece_count == 0)
		{
			survey->own_end = survey->end;
			survey->own_last = survey->last;
		}
		ShowProgress("comparing WAL", survey->end);
	}
	if (survey->own_end > redo)
		return;

	/* With nothing to compare, any history would pass for its own. */
	NvwalFail(&err, NVWAL_ERROR_REFUSED, "\"%s\" lacks the WAL of its last checkpoint, at %X/%X",
			  own->label, LSN_FORMAT_ARGS(redo));
	NvwalHint(&err,
			  "Check that its file system is mounted.  A base backup that has no WAL gets it by "
			  "restore_command.");
	Fail(&err);
}
