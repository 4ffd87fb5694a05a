/*
 * excerpt.c
 *	  A ring's undrained WAL as scratch segment files, fit only for pg_waldump.
 *
 * A reader wants the header of the first segment and of the first page, which
 * may have been drained long ago.  So those are made up.  The page's header says
 * that all before the drained position is the tail of an earlier record: WAL is
 * flushed and sent only up to the end of a record or of a page.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "common/logging.h"
#include "core/ring/files.h"
#include "core/ring/health.h"
#include "core/ring/segments.h"
#include "tools/nvwalctl/waldump.h"

static bool
is_zero_filler(const NvwalRing *ring, XLogRecPtr position)
{
	return position % XLOG_BLCKSZ == 0 &&
		((XLogPageHeader) NvwalRingAddress(ring, position))->xlp_magic == 0;
}

/* May [start, end) be loaded?  If not, the error tells of all the WAL at stake. */
static bool
check_blocks(const NvwalRing *ring, XLogRecPtr start, XLogRecPtr end, NvwalError *err)
{
	NvwalShared shared = *ring->shared;
	NvwalRing part = {.medium = ring->medium, .capacity = ring->capacity, .shared = &shared};

	shared.drained = start;
	shared.durable = Min(end, shared.durable);
	if (NvwalCheckUndrainedBlocks(&part, err))
		return true;
	NvwalCheckUndrainedBlocks(ring, err);
	return false;
}

/* Set excerpt->first: to drained, or past the zeros of a WAL switch. */
bool
FindFirstWAL(Excerpt *excerpt, NvwalError *err)
{
	const NvwalRing *ring = excerpt->ring;
	uint64 segment_size = ring->shared->state.segment_size;
	XLogRecPtr first = NvwalRingDrained(ring);
	XLogRecPtr limit = Min(NvwalRingDurable(ring), TYPEALIGN64(segment_size, first + 1));

	if (!check_blocks(ring, first, first + XLOG_BLCKSZ, err))
		return false;
	if (first < limit && is_zero_filler(ring, first) && !check_blocks(ring, first, limit, err))
		return false;
	while (first < limit && is_zero_filler(ring, first))
		first += XLOG_BLCKSZ;
	excerpt->first = Min(first, limit);
	return true;
}

/* Write a header for "page" that leads a reader to "first_record". */
static bool
write_page_header(const NvwalState *state, int fd, const char *path, XLogRecPtr page,
				  XLogRecPtr first_record, NvwalError *err)
{
	off_t offset = (off_t) (page % state->segment_size);
	size_t size = offset == 0 ? SizeOfXLogLongPHD : SizeOfXLogShortPHD;
	XLogLongPageHeaderData header = {
		.std = {.xlp_magic = XLOG_PAGE_MAGIC, .xlp_tli = 1, .xlp_pageaddr = page},
		.xlp_sysid = state->system_identifier,
		.xlp_seg_size = state->segment_size,
		.xlp_xlog_blcksz = XLOG_BLCKSZ,
	};

	if (offset == 0)
		header.std.xlp_info |= XLP_LONG_HEADER;
	if (first_record > page + size)
	{
		header.std.xlp_info |= XLP_FIRST_IS_CONTRECORD;
		header.std.xlp_rem_len = first_record - page - size;
	}
	return NvwalWriteFile(fd, path, &header, size, offset, err);
}

/* Fill the file of the segment that [start, end) lies in. */
static bool
fill_segment(const NvwalRing *ring, int fd, const char *path, XLogRecPtr start, XLogRecPtr end,
			 NvwalError *err)
{
	const NvwalState *state = &ring->shared->state;
	XLogRecPtr segment = start - start % state->segment_size;

	if (ftruncate(fd, state->segment_size) != 0)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not extend file \"%s\": %m", path);
	if (!write_page_header(state, fd, path, segment, segment, err) ||
		!write_page_header(state, fd, path, start - start % XLOG_BLCKSZ, start, err))
		return false;

	while (start < end)
	{
		size_t span = NvwalSpan(ring->capacity, start, end);

		if (!NvwalWriteFile(fd, path, NvwalRingAddress(ring, start), span,
							(off_t) (start - segment), err))
			return false;
		start += span;
	}
	return true;
}

bool
WriteExcerpt(const Excerpt *excerpt, NvwalError *err)
{
	const NvwalRing *ring = excerpt->ring;
	int segment_size = (int) ring->shared->state.segment_size;
	NvwalSegments segments = NvwalPlainSegments(excerpt->directory, segment_size);
	XLogRecPtr start = excerpt->start;
	bool ok = check_blocks(ring, start, excerpt->end, err);

	while (ok && start < excerpt->end)
	{
		XLogSegNo segno = start / segment_size;
		XLogRecPtr end = Min(excerpt->end, (segno + 1) * segment_size);
		char path[MAXPGPATH];
		int fd;

		NvwalSegmentPath(&segments, NvwalRingTimeline(ring), segno, path);
		fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
		if (fd < 0)
			return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not create file \"%s\": %m", path);
		ok = fill_segment(ring, fd, path, start, end, err);
		close(fd);
		start = end;
	}
	return ok;
}

typedef struct Reading
{
	const Excerpt *excerpt;
	NvwalSegments segments;
	bool ran_out;
} Reading;

static int
read_page(XLogReaderState *reader, XLogRecPtr page, int needed, XLogRecPtr record, char *buffer)
{
	Reading *reading = reader->private_data;
	int segment_size = reading->segments.segment_size;
	XLogRecPtr end = reading->excerpt->end;
	char path[MAXPGPATH];
	NvwalError ignored;

	reading->ran_out = page + needed > end;
	NvwalSegmentPath(&reading->segments, NvwalRingTimeline(reading->excerpt->ring),
					 page / segment_size, path);
	if (reading->ran_out ||
		NvwalReadFile(path, buffer, XLOG_BLCKSZ, (off_t) (page % segment_size), &ignored) < 0)
		return -1;
	return (int) Min(end - page, XLOG_BLCKSZ);
}

/*
 * False if the excerpt ends before its first whole record does, which pg_waldump
 * would take for a failure.  Damage is left for pg_waldump to report.
 */
bool
ExcerptHasRecord(const Excerpt *excerpt)
{
	int segment_size = (int) excerpt->ring->shared->state.segment_size;
	Reading reading = {.excerpt = excerpt,
					   .segments = NvwalPlainSegments(excerpt->directory, segment_size)};
	XLogReaderState *reader =
		XLogReaderAllocate(segment_size, NULL, XL_ROUTINE(.page_read = read_page), &reading);
	bool found;

	if (reader == NULL)
		pg_fatal("out of memory");
	found = !XLogRecPtrIsInvalid(XLogFindNextRecord(reader, excerpt->start));
	XLogReaderFree(reader);
	return found || !reading.ran_out;
}
