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
#include "common/logging.h"
#include "core/frontend/unpack.h"
#include "core/ring/files.h"
#include "walrecv/nvwal-receivewal/arguments.h"
#include "walrecv/nvwal-receivewal/folder.h"
#include "walrecv/nvwal-receivewal/verify.h"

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
