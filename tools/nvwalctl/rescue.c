/*
 * rescue.c
 *	  nvwalctl drain --output: a ring's WAL as segments, without its directory.
 *
 * No marker vouches for the output, so the ring is not changed: it keeps its WAL
 * until someone discards it.
 *
 * Recovery needs a segment from its first byte, and the first one begins with WAL
 * that was drained into the lost directory.  That part comes from a copy in the
 * output or, failing that, from the ring, where it stays until it is lapped.
 * Neither is believed until its records and the seam verify.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "common/file_perm.h"
#include "common/logging.h"
#include "core/frontend/options.h"
#include "core/ring/files.h"
#include "core/ring/health.h"
#include "core/ring/segments.h"
#include "core/wal/intact.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/nvwalctl.h"
#include "tools/nvwalctl/output.h"

/* Neither recovery nor pg_receivewal takes such a file for a segment. */
#define HEADLESS_SUFFIX ".headless"

/* A segment that is held in memory */
typedef struct Segment
{
	const NvwalState *state; /* of the ring that it is for */
	XLogRecPtr start;
	XLogRecPtr end; /* of the WAL in it; it has room for a whole segment */
	char *bytes;
} Segment;

/* Does the page around "position" have its header, and not zeros or recycled WAL? */
static bool
has_page(const Segment *segment, XLogRecPtr position)
{
	XLogRecPtr page = position - position % XLOG_BLCKSZ;
	XLogPageHeader header = (XLogPageHeader) (segment->bytes + (page - segment->start));

	return header->xlp_magic == XLOG_PAGE_MAGIC && header->xlp_pageaddr == page;
}

/* Is it something other than zeros, or this cluster's WAL? */
static bool
is_foreign(const Segment *segment)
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
static bool
has_record_at(const Segment *segment, XLogRecPtr position)
{
	Segment whole = *segment;

	whole.end = segment->start + segment->state->segment_size;
	return records_reach(&whole, position + 1);
}

/* Does it hold, from its first byte, the WAL that was drained up to the seam? */
static bool
leads_to(const Segment *segment, const NvwalSeam *seam)
{
	if (seam->position == segment->start)
		return true;
	if (seam->sample_length > 0 && seam->sample_start >= segment->start &&
		NvwalChecksum(segment->bytes + (seam->sample_start - segment->start),
					  seam->sample_length) != seam->sample_crc)
		return false;
	return records_reach(segment, seam->position);
}

static void
copy_from_ring(const NvwalRing *ring, Segment *segment, XLogRecPtr from, XLogRecPtr to)
{
	while (from < to)
	{
		size_t span = NvwalSpan(ring->capacity, from, to);

		memcpy(segment->bytes + (from - segment->start), NvwalRingAddress(ring, from), span);
		from += span;
	}
}

/* Fill the segment from a file, or with zeros if there is none. */
static bool
read_existing(Segment *segment, const char *path)
{
	size_t size = segment->state->segment_size;
	NvwalError err;

	memset(segment->bytes, 0, size);
	if (NvwalReadFile(path, segment->bytes, size, 0, &err) >= 0)
		return true;
	if (err.errnum != ENOENT)
		Fail(&err);
	return false;
}

/* The first position from "from" on that has neither a zero nor the ring's byte. */
static XLogRecPtr
next_difference(const NvwalRing *ring, const Segment *segment, XLogRecPtr from)
{
	for (; from < segment->end; from++)
	{
		char byte = segment->bytes[from - segment->start];

		if (byte != 0 && byte != *NvwalRingAddress(ring, from) && has_page(segment, from))
			break;
	}
	return from;
}

/* Does the segment hold WAL at or after "from" that differs from the ring's? */
static bool
contradicts_ring(const NvwalRing *ring, const Segment *segment, XLogRecPtr from)
{
	XLogRecPtr next_page = TYPEALIGN64(XLOG_BLCKSZ, from);
	XLogRecPtr at = next_difference(ring, segment, from);

	/* A standby leaves old contents behind the drained bytes of their last page. */
	if (at < Min(next_page, segment->end) && !has_record_at(segment, at))
		at = next_difference(ring, segment, next_page);
	return at < segment->end;
}

pg_noreturn static void
refuse_file(const NvwalRing *ring, const char *path)
{
	NvwalError err;

	NvwalFail(&err, NVWAL_ERROR_REFUSED, "file \"%s\" holds other WAL than ring \"%s\"", path,
			  ring->medium.path);
	NvwalHint(&err, "Choose another directory, or move that file away.");
	Fail(&err);
}

/* Put the drained start of the first segment in place, if the ring still has it. */
static bool
recall_start(const NvwalRing *ring, Segment *segment)
{
	XLogRecPtr drained = NvwalRingDrained(ring);
	NvwalError ignored;

	if (NvwalRingDurable(ring) - segment->start > ring->capacity ||
		!NvwalCheckFreeBlocks(&ring->medium, ring->capacity, &ignored))
		return false;
	copy_from_ring(ring, segment, segment->start, drained);
	return leads_to(segment, &ring->shared->seam);
}

/* Make the segment that belongs at "path".  Returns false if it lacks its start. */
static bool
assemble(const NvwalRing *ring, Segment *segment, const char *path)
{
	XLogRecPtr from = Max(segment->start, NvwalRingDrained(ring));
	char *partial = psprintf("%s.partial", path);
	const char *source = access(path, F_OK) == 0 ? path : partial;

	if (read_existing(segment, source) &&
		(is_foreign(segment) || contradicts_ring(ring, segment, from)))
		refuse_file(ring, source);
	copy_from_ring(ring, segment, from, segment->end);
	if (from == segment->start || leads_to(segment, &ring->shared->seam))
		return true;

	/* It does not lead to the ring's WAL, so it may be the only copy of some other. */
	if (source == path)
		refuse_file(ring, path);
	if (recall_start(ring, segment))
		return true;
	memset(segment->bytes, 0, from - segment->start);
	return false;
}

/* Returns false if the first segment lacks its start. */
static bool
copy_segments(const NvwalRing *ring, const char *directory, bool write)
{
	const NvwalState *state = &ring->shared->state;
	NvwalSegments segments = NvwalPlainSegments(directory, (int) state->segment_size);
	Segment segment = {.state = state, .bytes = palloc(state->segment_size)};
	XLogRecPtr drained = NvwalRingDrained(ring);
	bool complete = true;
	NvwalError err;

	OutputList("files");
	for (segment.start = drained - drained % state->segment_size;
		 segment.start < NvwalRingDurable(ring); segment.start += state->segment_size)
	{
		char path[MAXPGPATH];

		NvwalSegmentPath(&segments, state->timeline, segment.start / state->segment_size, path);
		segment.end = Min(segment.start + state->segment_size, NvwalRingDurable(ring));
		if (!assemble(ring, &segment, path))
		{
			complete = false;
			strlcat(path, HEADLESS_SUFFIX, sizeof(path));
		}
		if (write && !NvwalCreateFile(path, segment.bytes, state->segment_size, &err))
			Fail(&err);
		OutputText(NULL, path);
	}
	OutputClose();
	pfree(segment.bytes);
	return complete;
}

/* A segment that only looks complete would make a WAL receiver skip the rest of it. */
static void
require_no_marker(const char *directory)
{
	NvwalError err;

	if (access(psprintf("%s/%s", directory, NVWAL_MARKER_FILE), F_OK) != 0)
		return;
	NvwalFail(&err, NVWAL_ERROR_REFUSED, "directory \"%s\" has a ring of its own", directory);
	NvwalHint(&err,
			  "Choose another directory.  To drain that ring, use \"nvwalctl drain -D\" for a "
			  "data directory, or \"nvwal-receivewal --drain\".");
	Fail(&err);
}

static void
make_directory(char *directory)
{
	NvwalError err;

	/* The directory's name must be durable before the ring may be discarded. */
	if (pg_mkdir_p(directory, pg_dir_create_mode) != 0)
		NvwalFail(&err, NVWAL_ERROR_SYSTEM, "could not create directory \"%s\": %m", directory);
	else if (NvwalSyncParent(directory, &err))
		return;
	Fail(&err);
}

pg_noreturn static void
fail_headless(const NvwalRing *ring)
{
	XLogRecPtr drained = NvwalRingDrained(ring);
	int segment_size = (int) ring->shared->state.segment_size;
	char name[MAXFNAMELEN];
	NvwalError err;

	XLogFileName(name, NvwalRingTimeline(ring), drained / segment_size, segment_size);
	NvwalFail(&err, NVWAL_ERROR_REFUSED,
			  "the start of segment %s is not in the ring or the output directory", name);
	NvwalDetail(&err,
				"Its WAL up to %X/%X was drained into \"%s\".  Recovery cannot get past it without "
				"that.",
				LSN_FORMAT_ARGS(drained), ring->shared->state.owner);
	NvwalHint(&err,
			  "Copy that segment, or its \".partial\" file, into the output directory from the old "
			  "pg_wal, a standby or a WAL receiver, and run this again.");
	Fail(&err);
}

/* A restore would take damage for the end of the WAL, and say nothing. */
static void
check_wal(const NvwalRing *ring, const char *directory, bool force)
{
	NvwalSegments files = NvwalPlainSegments(directory, (int) ring->shared->state.segment_size);
	XLogRecPtr intact_end = InvalidXLogRecPtr;
	NvwalError err;

	if (NvwalCheckReceivedWal(ring, &files, &intact_end, &err))
		return;
	if (XLogRecPtrIsInvalid(intact_end))
		Fail(&err);
	NvwalHint(&err,
			  "Take the WAL from a replica, if one has it.  Failing that, --force copies the "
			  "valid WAL, without the commits after it.");
	if (!force)
		Fail(&err);
	Say("Going on by --force, although %s.  %s", err.message, err.detail);
	HideWalFrom(ring, intact_end);
}

/* Would SaveWal() leave all the ring's WAL in segments that recovery can read? */
bool
CanSaveWal(const NvwalRing *ring, const char *directory, NvwalError *err)
{
	const NvwalState *state = &ring->shared->state;
	NvwalSegments files = NvwalPlainSegments(directory, (int) state->segment_size);
	XLogRecPtr drained = NvwalRingDrained(ring);
	Segment first = {.state = state, .start = drained - drained % state->segment_size};
	XLogRecPtr intact_end;

	if (!NvwalCheckShutdowns(ring, err) || !NvwalCheckUndrainedBlocks(ring, err) ||
		!NvwalCheckReceivedWal(ring, &files, &intact_end, err))
		return false;
	first.end = Min(first.start + state->segment_size, NvwalRingDurable(ring));
	first.bytes = palloc0(state->segment_size);
	copy_from_ring(ring, &first, drained, first.end);
	return drained == first.start || recall_start(ring, &first) ||
		NvwalFail(err, NVWAL_ERROR_REFUSED, "the ring lacks the start of its first segment");
}

void
SaveWal(const NvwalRing *ring, char *directory)
{
	make_directory(directory);
	if (!copy_segments(ring, directory, true))
		fail_headless(ring);
}

int
RunRescue(const Arguments *arguments)
{
	NvwalRing *ring = LoadRing(NvwalResolvePath(arguments->ring_path, "."), 0);
	char *directory = NvwalResolvePath(arguments->output, ".");
	NvwalError err;

	if (!NvwalCheckShutdowns(ring, &err) || !NvwalCheckUndrainedBlocks(ring, &err))
		Fail(&err);
	require_no_marker(directory);
	check_wal(ring, directory, arguments->force);
	OutputBool("dry_run", arguments->dry_run);
	OutputText("output", directory);
	OutputRange(ring->medium.path, NvwalRingDrained(ring), NvwalRingDurable(ring));

	if (!arguments->dry_run)
		make_directory(directory);
	if (!copy_segments(ring, directory, !arguments->dry_run))
		fail_headless(ring);

	if (EndOfWal(ring).position > NvwalRingDurable(ring))
		Say("The ring's owner has WAL up to %X/%X in its own files.",
			LSN_FORMAT_ARGS(EndOfWal(ring).position));
	if (NvwalRingTimeline(ring) == 0)
		Say("There is nothing to drain: ring \"%s\" is empty.", ring->medium.path);
	else
		Say("%s the WAL of timeline %u up to %X/%X into \"%s\".  The ring is unchanged, and "
			"\"nvwalctl discard\" frees it.",
			arguments->dry_run ? "Would copy" : "Copied", NvwalRingTimeline(ring),
			LSN_FORMAT_ARGS(NvwalRingDurable(ring)), directory);
	return NVWALCTL_OK;
}
