/*
 * source.c
 *	  The segments, pages and records of a source, whatever its kind.
 */
#include "postgres.h"

#include <time.h>

#include "common/logging.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/refill/source.h"

XLogReaderState *
NewReader(const Source *source, XLogPageReadCB read_page, void *data)
{
	XLogReaderState *reader = XLogReaderAllocate((int) SegmentSize(source), NULL,
												 XL_ROUTINE(.page_read = read_page), data);

	if (reader == NULL)
		pg_fatal("out of memory");
	reader->system_identifier = source->control->system_identifier;
	return reader;
}

static int
read_source_page(XLogReaderState *reader, XLogRecPtr page, int needed, XLogRecPtr record,
				 char *buffer)
{
	return CopyPage(reader->private_data, page, buffer);
}

Source *
NewSource(const SourceMethods *methods, const ControlFileData *control)
{
	Source *source = palloc0_object(Source);

	source->methods = methods;
	source->control = control;
	source->bytes = palloc(SegmentSize(source));
	source->segno = NO_SEGMENT;
	source->reader = NewReader(source, read_source_page, source);
	return source;
}

void
RequireSameCluster(const Source *source, uint64 system_identifier)
{
	NvwalError err;

	if (system_identifier == source->control->system_identifier)
		return;
	NvwalFail(&err, NVWAL_ERROR_REFUSED, "\"%s\" belongs to another cluster", source->label);
	NvwalDetail(&err,
				"Its system identifier is " UINT64_FORMAT
				", and the data directory's is " UINT64_FORMAT ".",
				system_identifier, source->control->system_identifier);
	NvwalHint(&err, "Check the --from option.");
	Fail(&err);
}

/* The whole segment, with zeros for what the source lacks.  It lasts until the next is read. */
char *
SourceSegment(Source *source, XLogSegNo segno)
{
	XLogLongPageHeader header = (XLogLongPageHeader) source->bytes;

	if (source->segno == segno)
		return source->bytes;
	source->segno = segno;
	source->length = source->methods->fetch(source, segno);
	memset(source->bytes + source->length, 0, SegmentSize(source) - source->length);
	if (source->length >= SizeOfXLogLongPHD && header->std.xlp_magic == XLOG_PAGE_MAGIC)
		RequireSameCluster(source, header->xlp_sysid);
	return source->bytes;
}

/* The page around "position", or NULL if zeros or recycled WAL lie there. */
XLogPageHeader
SourcePage(Source *source, XLogRecPtr position)
{
	XLogRecPtr page = position - position % XLOG_BLCKSZ;
	XLogPageHeader header = (XLogPageHeader) (SourceSegment(source, page / SegmentSize(source)) +
											  page % SegmentSize(source));

	return header->xlp_magic == XLOG_PAGE_MAGIC && header->xlp_pageaddr == page ? header : NULL;
}

/* The body of an XLogPageReadCB */
int
CopyPage(Source *source, XLogRecPtr page, char *buffer)
{
	XLogPageHeader header = SourcePage(source, page);

	if (header == NULL)
		return -1;
	memcpy(buffer, header, XLOG_BLCKSZ);
	return XLOG_BLCKSZ;
}

/* Read and verify the record that follows one which ends at "position". */
bool
ReadRecordAt(XLogReaderState *reader, XLogRecPtr position)
{
	char *ignored;

	if (reader->record == NULL || reader->EndRecPtr != position)
		XLogBeginRead(reader, position);
	return XLogReadRecord(reader, &ignored) != NULL;
}

/*
 * The start of an intact record from "from" on, in the same segment; or invalid.
 * The records before it may be damaged, so each place is tried that no page
 * header gives to an earlier record.
 */
XLogRecPtr
RecordInSegment(Source *source, XLogRecPtr from)
{
	XLogRecPtr limit = from - from % SegmentSize(source) + SegmentSize(source);

	for (XLogRecPtr page = from - from % XLOG_BLCKSZ; page < limit; page += XLOG_BLCKSZ)
	{
		XLogPageHeader header = SourcePage(source, page);
		XLogRecPtr at;

		if (header == NULL)
			continue;
		at = page + XLogPageHeaderSize(header) + MAXALIGN(header->xlp_rem_len);
		for (at = Max(at, MAXALIGN64(from)); at < page + XLOG_BLCKSZ; at += MAXIMUM_ALIGNOF)
		{
			if (ReadRecordAt(source->reader, at))
				return at;
		}
	}
	return InvalidXLogRecPtr;
}

/* The same, in that segment or a later one. */
XLogRecPtr
RecordBeyond(Source *source, XLogRecPtr from)
{
	XLogRecPtr found = RecordInSegment(source, from);
	XLogSegNo segno = from / SegmentSize(source);

	while (XLogRecPtrIsInvalid(found) &&
		   (segno = source->methods->next_segment(source, segno)) != NO_SEGMENT)
		found = RecordInSegment(source, segno * SegmentSize(source));
	return found;
}

/* A line on standard error for each new activity, and then one a second. */
void
ShowProgress(const char *activity, XLogRecPtr position)
{
	static const char *last_activity;
	static time_t last_time;
	time_t now = time(NULL);

	if (activity == last_activity && now == last_time)
		return;
	last_activity = activity;
	last_time = now;
	pg_log_info("%s at %X/%X", activity, LSN_FORMAT_ARGS(position));
}
