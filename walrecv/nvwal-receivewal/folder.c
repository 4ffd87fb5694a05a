/*
 * folder.c
 *	  The folder's files, in pg_receivewal's layout.
 *
 * Archivers and operators rename, compress and truncate them, so a name says
 * only where to look.  What a file holds is found out by reading it.
 */
#include "postgres_fe.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "catalog/pg_control.h"
#include "common/logging.h"
#include "core/frontend/unpack.h"
#include "core/ring/files.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

static const char *const suffixes[FILE_KINDS] = {
	[FILE_PARTIAL] = PARTIAL_SUFFIX,
	[FILE_FINISHED] = "",
	[FILE_GZIP] = ".gz",
	[FILE_LZ4] = ".lz4",
	[FILE_GZIP_PARTIAL] = ".gz" PARTIAL_SUFFIX,
	[FILE_LZ4_PARTIAL] = ".lz4" PARTIAL_SUFFIX,
	[FILE_PARTIAL_GZIP] = PARTIAL_SUFFIX ".gz",
	[FILE_PARTIAL_LZ4] = PARTIAL_SUFFIX ".lz4",
};

static bool
folder_has(int folder, const char *name)
{
	return faccessat(folder, name, F_OK, 0) == 0;
}

/* Keep other receivers out of the folder, until this process ends. */
void
LockFolder(void)
{
	int folder = open(arguments.directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0)
		pg_fatal("could not open directory \"%s\": %m", arguments.directory);
	if (folder_has(folder, "PG_VERSION") ||
		(folder_has(folder, "archive_status") && folder_has(folder, "summaries")))
	{
		pg_log_error("directory \"%s\" is a server's", arguments.directory);
		pg_log_error_hint("Give this program a directory of its own.");
		exit(1);
	}
	if (NvwalLockFile(folder))
		return;
	if (errno != EWOULDBLOCK)
		pg_fatal("could not lock directory \"%s\": %m", arguments.directory);
	pg_log_error("directory \"%s\" is in use by another process", arguments.directory);
	pg_log_error_hint("Stop that process.  On SIGTERM it drains its ring by itself.");
	exit(1);
}

/* Fill in "path", which has room for MAXPGPATH bytes.  Is there such a file? */
bool
FindFile(const Segment *segment, FileKind kind, char *path)
{
	char name[MAXFNAMELEN];

	XLogFileName(name, segment->timeline, segment->start / segment->size, (int) segment->size);
	snprintf(path, MAXPGPATH, "%s/%s%s", arguments.directory, name, suffixes[kind]);
	return access(path, F_OK) == 0;
}

static void
visit_file(const char *name, size_t segment_size, FileVisitor visit, void *context)
{
	Segment segment = {.size = segment_size};
	char path[MAXPGPATH];
	XLogSegNo segno;

	if (strspn(name, "0123456789ABCDEF") != XLOG_FNAME_LEN)
		return;
	XLogFromFileName(name, &segment.timeline, &segno, (int) segment_size);
	segment.start = segno * segment_size;
	snprintf(path, sizeof(path), "%s/%s", arguments.directory, name);
	for (FileKind kind = 0; kind < OWN_FILE_KINDS; kind++)
	{
		if (strcmp(name + XLOG_FNAME_LEN, suffixes[kind]) == 0)
			visit(&segment, kind, path, context);
	}
}

/* Call "visit" for each file of a segment, in no order. */
void
VisitFiles(size_t segment_size, FileVisitor visit, void *context)
{
	DIR *folder = opendir(arguments.directory);
	struct dirent *entry;

	if (folder == NULL)
		pg_fatal("could not open directory \"%s\": %m", arguments.directory);
	while (errno = 0, (entry = readdir(folder)) != NULL)
		visit_file(entry->d_name, segment_size, visit, context);
	if (errno != 0)
		pg_fatal("could not read directory \"%s\": %m", arguments.directory);
	closedir(folder);
}

static void
keep_newer(const Segment *segment, FileKind kind, const char *path, void *context)
{
	Segment *newest = context;

	if (segment->timeline > newest->timeline ||
		(segment->timeline == newest->timeline && segment->start > newest->start))
		*newest = *segment;
}

/* The newest timeline counts, even where an abandoned one went further. */
Segment
NewestSegment(size_t segment_size)
{
	Segment newest = {.size = segment_size};

	VisitFiles(segment_size, keep_newer, &newest);
	return newest;
}

/*
 * How much of a segment is WAL
 *
 * Neither name nor size shows that: a partial segment has the full size, and a
 * whole one may end in zeros too, after a WAL switch.  XLogReader would need the
 * neighboring segments, which an archiver has taken, and knows only this
 * release's pages.  So a record that crosses either end is checked only for its
 * page headers.
 */

typedef struct Walk
{
	const char *wal;
	size_t length;
	XLogRecPtr start;
	size_t offset;
} Walk;

typedef enum Outcome
{
	GOOD,
	BAD,
	RAN_OUT,   /* nothing was wrong up to the end of the bytes */
	ABANDONED, /* a crash cut the record off, and another begins on this page */
} Outcome;

/* Step over a page's header.  "rest" is how much of a record should continue there. */
static Outcome
enter_page(Walk *walk, size_t rest)
{
	XLogPageHeaderData page;

	if (walk->length - walk->offset < sizeof(page))
		return RAN_OUT;
	memcpy(&page, walk->wal + walk->offset, sizeof(page));
	if (page.xlp_pageaddr != walk->start + walk->offset)
		return BAD;
	if (rest > 0 && (page.xlp_info & XLP_FIRST_IS_OVERWRITE_CONTRECORD))
		return ABANDONED;
	walk->offset += walk->offset == 0 ? SizeOfXLogLongPHD : SizeOfXLogShortPHD;
	return page.xlp_rem_len == rest ? GOOD : BAD;
}

/* Pass "count" of a record's "rest" bytes.  They go to "copy" and into "crc", unless NULL. */
static Outcome
take(Walk *walk, size_t count, size_t rest, char *copy, pg_crc32c *crc)
{
	for (size_t done = 0, piece; done < count; done += piece, walk->offset += piece)
	{
		Outcome outcome = walk->offset % XLOG_BLCKSZ == 0 ? enter_page(walk, rest - done) : GOOD;

		if (outcome != GOOD)
			return outcome;
		piece = Min(count - done, XLOG_BLCKSZ - walk->offset % XLOG_BLCKSZ);
		if (walk->offset + piece > walk->length)
			return RAN_OUT;
		if (copy != NULL)
			memcpy(copy + done, walk->wal + walk->offset, piece);
		if (crc != NULL)
			COMP_CRC32C(*crc, walk->wal + walk->offset, piece);
	}
	return GOOD;
}

static bool
is_switch(const XLogRecord *record)
{
	return record->xl_rmid == RM_XLOG_ID && (record->xl_info & ~XLR_INFO_MASK) == XLOG_SWITCH;
}

/* A switch accounts for the rest of its segment. */
static Outcome
pass_record(Walk *walk)
{
	Outcome outcome = walk->offset % XLOG_BLCKSZ == 0 ? enter_page(walk, 0) : GOOD;
	XLogRecord record;
	uint32 size;
	pg_crc32c crc;

	if (outcome != GOOD)
		return outcome;
	if (walk->offset + sizeof(size) > walk->length)
		return RAN_OUT;
	memcpy(&size, walk->wal + walk->offset, sizeof(size));
	if (size < SizeOfXLogRecord)
		return BAD;

	INIT_CRC32C(crc);
	outcome = take(walk, SizeOfXLogRecord, size, (char *) &record, NULL);
	if (outcome == GOOD)
		outcome = take(walk, size - SizeOfXLogRecord, size - SizeOfXLogRecord, NULL, &crc);
	if (outcome != GOOD)
		return outcome;
	COMP_CRC32C(crc, &record, offsetof(XLogRecord, xl_crc));
	FIN_CRC32C(crc);
	if (crc != record.xl_crc)
		return BAD;
	if (is_switch(&record))
		walk->offset = walk->length;
	return GOOD;
}

/* Pass the end of the previous segment's last record.  That too may be a switch. */
static Outcome
pass_continuation(Walk *walk)
{
	XLogPageHeaderData page;
	XLogRecord record = {0};
	size_t rest;
	bool ends_header;
	Outcome outcome;

	memcpy(&page, walk->wal, sizeof(page));
	rest = page.xlp_rem_len;
	ends_header = rest > 0 && rest < SizeOfXLogRecord && rest == MAXALIGN(rest);
	outcome = take(walk, rest, rest,
				   ends_header ? (char *) &record + SizeOfXLogRecord - rest : NULL, NULL);
	if (outcome == GOOD && is_switch(&record) && walk->offset + sizeof(uint32) <= walk->length &&
		memcmp(walk->wal + walk->offset, &(uint32){0}, sizeof(uint32)) == 0)
		walk->offset = walk->length;
	return outcome;
}

/*
 * Of the first "length" bytes of the segment that begins at "start", how many
 * are its WAL?  All of them if nothing is amiss; else up to the last good record.
 */
size_t
SoundLength(const char *wal, size_t length, XLogRecPtr start)
{
	Walk walk = {.wal = wal, .length = length, .start = start};
	size_t sound = 0;
	Outcome outcome;

	if (length < SizeOfXLogLongPHD)
		return 0;
	for (outcome = pass_continuation(&walk); outcome != BAD; outcome = pass_record(&walk))
	{
		sound = walk.offset = MAXALIGN(walk.offset);
		if (outcome == RAN_OUT || sound >= length)
			return length;
	}
	return sound;
}

/* A file that is not there holds nothing. */
Contents
ReadContents(const Segment *segment, FileKind kind)
{
	Contents contents = {.wal = pg_malloc0(segment->size + 1)};
	char path[MAXPGPATH];
	NvwalUnpacked file;
	NvwalError ignored;
	bool intact;

	/* The extra byte exposes a file that is too long. */
	FindFile(segment, kind, path);
	intact =
		NvwalUnpackFile(path, contents.wal, segment->size + 1, &file, &ignored) && !file.cut_off;
	contents.sound = SoundLength(contents.wal, Min(file.length, segment->size), segment->start);
	contents.whole = intact && file.length == segment->size && contents.sound == file.length &&
		strstr(suffixes[kind], PARTIAL_SUFFIX) == NULL;
	return contents;
}

/* What the best of a segment's files holds.  All zeros, if none begins with its WAL. */
Contents
BestContents(const Segment *segment)
{
	Contents best = {0};
	char path[MAXPGPATH];

	for (FileKind kind = 0; kind < FILE_KINDS && !best.whole; kind++)
	{
		Contents other =
			FindFile(segment, kind, path) ? ReadContents(segment, kind) : (Contents){0};
		bool better = other.whole || other.sound > best.sound;

		pg_free(better ? best.wal : other.wal);
		if (better)
			best = other;
	}
	if (best.wal == NULL)
		best.wal = pg_malloc0(segment->size);
	return best;
}
