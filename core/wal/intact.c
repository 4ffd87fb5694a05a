/*
 * intact.c
 *	  Whether the undrained WAL of a crashed ring is what was written there.
 *
 * Recovery takes the first bad record for the end of the WAL, since files do not
 * say where that is.  A ring does, so damage need not pass for a crash.
 *
 * WAL is flushed, sent and drained only up to the end of a record or of a page.
 * So a crash can cut a record off only at a page boundary, and a drained position
 * in the middle of a page is where a record begins.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog_internal.h"
#include "access/xlogreader.h"
#include "core/ring/files.h"
#include "core/wal/intact.h"

typedef struct Walk
{
	const NvwalRing *ring;
	NvwalSegments files; /* with no directory if there are none */
	XLogRecPtr drained;
	XLogRecPtr durable;

	/* What walk_from() finds */
	XLogRecPtr start;
	XLogRecPtr end;	   /* of the last sound record */
	bool reached_ring; /* it has not stopped in the files */
	bool cut_off;	   /* the next record goes on in a page that never became durable */
	char reason[256];  /* what else is wrong with that record */
} Walk;

static XLogRecPtr
page_of(XLogRecPtr position)
{
	return position - position % XLOG_BLCKSZ;
}

static bool
read_from_file(const Walk *walk, XLogRecPtr page, void *buffer, size_t length)
{
	int size = walk->files.segment_size;
	char path[MAXPGPATH];
	NvwalError ignored;

	if (walk->files.directory == NULL)
		return false;
	NvwalSegmentPath(&walk->files, NvwalRingTimeline(walk->ring), page / size, path);
	if (access(path, F_OK) != 0)
		strlcat(path, ".partial", sizeof(path));
	return NvwalReadFile(path, buffer, length, (off_t) XLogSegmentOffset(page, size), &ignored) ==
		length;
}

/* The reader wants the headers of the page and the segment that it starts in. */
static void
make_up_header(const Walk *walk, XLogRecPtr page, char *buffer)
{
	bool is_long = XLogSegmentOffset(page, walk->files.segment_size) == 0;
	XLogLongPageHeaderData header = {
		.std = {.xlp_magic = XLOG_PAGE_MAGIC,
				.xlp_info = is_long ? XLP_LONG_HEADER : 0,
				.xlp_tli = 1,
				.xlp_pageaddr = page},
		.xlp_sysid = walk->ring->shared->state.system_identifier,
		.xlp_seg_size = walk->files.segment_size,
		.xlp_xlog_blcksz = XLOG_BLCKSZ,
	};

	memcpy(buffer, &header, XLogPageHeaderSize(&header.std));
}

static int
read_page(XLogReaderState *reader, XLogRecPtr page, int needed, XLogRecPtr record, char *buffer)
{
	Walk *walk = reader->private_data;
	int length = page < walk->durable ? (int) Min(walk->durable - page, XLOG_BLCKSZ) : 0;

	if (page < page_of(walk->start))
	{
		make_up_header(walk, page, buffer);
		return XLOG_BLCKSZ;
	}
	if (page < page_of(walk->drained))
		return read_from_file(walk, page, buffer, XLOG_BLCKSZ) ? XLOG_BLCKSZ : -1;

	walk->reached_ring = true;
	if (length < needed)
	{
		walk->cut_off = page == walk->durable;
		return -1;
	}
	memcpy(buffer, NvwalRingAddress(walk->ring, page), length);
	if (page < walk->drained)
		make_up_header(walk, page, buffer);

	/* No checksum covers this field, and recovery stops at a timeline that it does not know. */
	return ((XLogPageHeader) buffer)->xlp_tli <= NvwalRingTimeline(walk->ring) ? length : -1;
}

/* Read records until the ring's end, or one that fails.  Returns false if memory is short. */
static bool
walk_from(Walk *walk, XLogRecPtr start)
{
	XLogReaderState *reader = XLogReaderAllocate(walk->files.segment_size, NULL,
												 XL_ROUTINE(.page_read = read_page), walk);
	char *reason = NULL;

	if (reader == NULL)
		return false;
	reader->system_identifier = walk->ring->shared->state.system_identifier;
	reader->seg.ws_tli = NvwalRingTimeline(walk->ring);
	walk->start = walk->end = start;
	XLogBeginRead(reader, start);
	while (walk->end < walk->durable && XLogReadRecord(reader, &reason) != NULL)
		walk->end = reader->EndRecPtr;
	strlcpy(walk->reason, reason != NULL ? reason : "invalid record length or page header",
			sizeof(walk->reason));
	XLogReaderFree(reader);
	return true;
}

/* Where a page's first record begins.  There is none in the zeros after a WAL switch. */
static XLogRecPtr
first_record(const XLogPageHeaderData *header, XLogRecPtr page)
{
	uint64 offset = XLogPageHeaderSize(header) + MAXALIGN64(header->xlp_rem_len);

	if (header->xlp_magic == 0)
		return InvalidXLogRecPtr;
	if (!(header->xlp_info & XLP_FIRST_IS_CONTRECORD))
		return page;
	return offset < XLOG_BLCKSZ ? page + offset : InvalidXLogRecPtr;
}

/* A record that leads up to the ring's first page, if the files have one. */
static XLogRecPtr
start_in_files(const Walk *walk)
{
	XLogRecPtr start = InvalidXLogRecPtr;
	XLogPageHeaderData header;

	for (XLogRecPtr page = walk->drained; XLogRecPtrIsInvalid(start) && page > 0;)
	{
		page -= XLOG_BLCKSZ;
		if (!read_from_file(walk, page, &header, sizeof(header)) ||
			(header.xlp_magic != 0 && header.xlp_pageaddr != page))
			break;
		start = first_record(&header, page);
	}
	return start;
}

/* The first record that begins in the ring; or the ring's end. */
static XLogRecPtr
start_in_ring(const Walk *walk)
{
	if (walk->drained % XLOG_BLCKSZ != 0)
		return walk->drained;
	for (XLogRecPtr page = walk->drained; page < walk->durable; page += XLOG_BLCKSZ)
	{
		XLogRecPtr start = first_record((XLogPageHeader) NvwalRingAddress(walk->ring, page), page);

		if (!XLogRecPtrIsInvalid(start))
			return start;
	}
	return walk->durable;
}

/* A stream may begin in a record whose head is in no file.  Its tail cannot be verified. */
static bool
walk_ring(Walk *walk)
{
	XLogRecPtr start = walk->drained % XLOG_BLCKSZ == 0 ? start_in_files(walk) : InvalidXLogRecPtr;

	if (!XLogRecPtrIsInvalid(start) && !walk_from(walk, start))
		return false;
	return walk->reached_ring || walk->end >= walk->durable || walk_from(walk, start_in_ring(walk));
}

/*
 * Verify a ring that nobody is writing to.  "segments" may be NULL.  If the WAL is
 * damaged, and only then, *intact_end is set to where the sound part of it ends.
 */
bool
NvwalCheckWal(const NvwalRing *ring, const NvwalSegments *segments, XLogRecPtr *intact_end,
			  NvwalError *err)
{
	Walk walk = {
		.ring = ring,
		.files = NvwalPlainSegments(segments != NULL ? segments->directory : NULL,
									(int) ring->shared->state.segment_size),
		.drained = NvwalRingDrained(ring),
		.durable = NvwalRingDurable(ring),
	};

	if (NvwalRingTimeline(ring) == 0 || walk.drained == walk.durable)
		return true;
	if (!walk_ring(&walk))
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "out of memory");
	if (walk.end >= walk.durable || walk.cut_off)
		return true;

	*intact_end = walk.end;
	NvwalFail(err, NVWAL_ERROR_DAMAGED, "the WAL in ring \"%s\" is damaged", ring->medium.path);
	NvwalDetail(err, "The valid WAL ends at %X/%X, but the ring holds WAL up to %X/%X: %s.",
				LSN_FORMAT_ARGS(walk.end), LSN_FORMAT_ARGS(walk.durable), walk.reason);
	return NvwalHint(err,
					 "Fetch the rest from a replica with \"nvwalctl refill\", or promote a standby "
					 "and run \"nvwalctl rejoin\".  Failing that, \"nvwalctl discard -D DIR "
					 "--force\" keeps the valid WAL, and gives up the commits after it.");
}

/*
 * The same for a ring that nvwal-receivewal may have filled.  Its server may be of
 * an older release, whose pages all have a lower magic number, and are not verified.
 */
bool
NvwalCheckReceivedWal(const NvwalRing *ring, const NvwalSegments *segments, XLogRecPtr *intact_end,
					  NvwalError *err)
{
	bool older = false;

	for (XLogRecPtr page = page_of(NvwalRingDrained(ring)); page < NvwalRingDurable(ring);
		 page += XLOG_BLCKSZ)
	{
		const XLogPageHeaderData *header = (XLogPageHeader) NvwalRingAddress(ring, page);

		if (header->xlp_pageaddr != page)
			continue;
		older = header->xlp_magic < XLOG_PAGE_MAGIC;
		if (!older)
			break;
	}
	return older || NvwalCheckWal(ring, segments, intact_end, err);
}
