/*
 * segment.c
 *	  Checks on a WAL segment that is held in memory.
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "common/logging.h"
#include "tools/nvwalctl/segment.h"

/* Does the page around "position" have its header, and not zeros or recycled WAL? */
bool
SegmentHasPage(const Segment *segment, XLogRecPtr position)
{
	XLogRecPtr page = position - position % XLOG_BLCKSZ;
	XLogPageHeader header = (XLogPageHeader) (segment->bytes + (page - segment->start));

	return header->xlp_magic == XLOG_PAGE_MAGIC && header->xlp_pageaddr == page;
}

/* Is it something other than zeros, or this cluster's WAL? */
bool
SegmentIsForeign(const Segment *segment)
{
	XLogLongPageHeader header = (XLogLongPageHeader) segment->bytes;

	return header->std.xlp_magic != 0 && header->xlp_sysid != segment->state->system_identifier;
}

typedef struct Reading
{
	const Segment *segment;
	bool ran_out;
} Reading;

static int
read_page(XLogReaderState *reader, XLogRecPtr page, int needed, XLogRecPtr record, char *buffer)
{
	Reading *reading = reader->private_data;
	const Segment *segment = reading->segment;

	/* The first page is asked for whole, however little of it is wanted. */
	if (page + needed > segment->end && page != segment->start)
	{
		reading->ran_out = true;
		return -1;
	}
	memcpy(buffer, segment->bytes + (page - segment->start), XLOG_BLCKSZ);
	return XLOG_BLCKSZ;
}

/* Do intact records run from the segment's start to "position", or across it? */
static bool
records_reach(const Segment *segment, XLogRecPtr position)
{
	Reading reading = {.segment = segment};
	XLogReaderState *reader = XLogReaderAllocate((int) segment->state->segment_size, NULL,
												 XL_ROUTINE(.page_read = read_page), &reading);
	bool reached = false;
	char *ignored;

	if (reader == NULL)
		pg_fatal("out of memory");
	reader->system_identifier = segment->state->system_identifier;
	if (!XLogRecPtrIsInvalid(XLogFindNextRecord(reader, segment->start)))
	{
		while (!reached && XLogReadRecord(reader, &ignored) != NULL)
			reached = reader->EndRecPtr >= position;
	}
	XLogReaderFree(reader);
	return reached || reading.ran_out;
}

/* Is the byte at "position" within intact records, even ones that go on beyond "end"? */
bool
SegmentHasRecordAt(const Segment *segment, XLogRecPtr position)
{
	Segment whole = *segment;

	whole.end = segment->start + segment->state->segment_size;
	return records_reach(&whole, position + 1);
}

/* Does it hold, from its first byte, the WAL that was drained up to the seam? */
bool
SegmentLeadsTo(const Segment *segment, const NvwalSeam *seam)
{
	if (seam->position == segment->start)
		return true;
	if (seam->sample_length > 0 && seam->sample_start >= segment->start &&
		NvwalChecksum(segment->bytes + (seam->sample_start - segment->start),
					  seam->sample_length) != seam->sample_crc)
		return false;
	return records_reach(segment, seam->position);
}
