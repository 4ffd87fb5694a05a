/*
 * folder.c
 *	  The folder's segment files, in pg_receivewal's layout.
 *
 * The ring drains into NAME.partial, which has a segment's full size.  Once it
 * is complete and durable it becomes NAME, NAME.gz or NAME.lz4.  Only then does
 * drained pass its end, so after a crash the step is taken again.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "common/logging.h"
#include "core/ring/files.h"
#include "core/ring/marker.h"
#include "utils/memutils.h"
#include "walrecv/nvwal-receivewal/arguments.h"
#include "walrecv/nvwal-receivewal/compress.h"
#include "walrecv/nvwal-receivewal/folder.h"
#include "walrecv/nvwal-receivewal/stop.h"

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
static bool
find_file(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno, const char *suffix,
		  char *path)
{
	NvwalSegmentPath(segments, timeline, segno, path);
	strlcat(path, suffix, MAXPGPATH);
	return access(path, F_OK) == 0;
}

static int
open_partial(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno, NvwalError *err)
{
	char path[MAXPGPATH];
	int fd;

	/* A process that crashed may have made the file without syncing its name. */
	if (find_file(segments, timeline, segno, PARTIAL_SUFFIX, path)
			? !NvwalSyncParent(path, err)
			: !NvwalCreateFile(path, NULL, segments->segment_size, err))
		return -1;

	/* pg_receivewal leaves a short file if it is killed while making one. */
	if (truncate(path, segments->segment_size) != 0 || (fd = open(path, O_RDWR | O_CLOEXEC)) < 0)
	{
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not open file \"%s\": %m", path);
		return -1;
	}
	return fd;
}

/* Would writing "data" change WAL that is in the file?  Zeros follow that WAL. */
static bool
changes_wal(int fd, const char *data, size_t length, off_t offset)
{
	char old[XLOG_BLCKSZ];

	for (size_t done = 0; done < length; done += sizeof(old))
	{
		ssize_t got = pg_pread(fd, old, Min(length - done, sizeof(old)), offset + (off_t) done);

		for (ssize_t i = 0; i < got; i++)
		{
			if (old[i] != 0 && old[i] != data[done + i])
				return true;
		}
		if (got <= 0 || pg_memory_is_all_zeros(old, got))
			break;
	}
	return false;
}

/*
 * A stream starts by repeating the partial segment.  If the server has lost WAL
 * and written other WAL in its place, the file is the only copy of the first.
 */
static bool
write_partial(int fd, const char *path, const void *data, size_t length, off_t offset,
			  NvwalError *err)
{
	char partial[MAXPGPATH];

	snprintf(partial, sizeof(partial), "%s" PARTIAL_SUFFIX, path);
	if (!changes_wal(fd, data, length, offset))
		return NvwalWriteFile(fd, partial, data, length, offset, err);
	NvwalFail(err, NVWAL_ERROR_REFUSED, "the server's WAL differs from that in file \"%s\"",
			  partial);
	NvwalDetail(err, LOST_WAL_DETAIL);
	return NvwalHint(
		err,
		LOST_WAL_HINT
		"  Either way, remove \"%s/%s\" and discard the ring with \"nvwalctl discard\".",
		arguments.directory, NVWAL_MARKER_FILE);
}

static bool
sync_partial(int fd, const char *path, NvwalError *err)
{
	char partial[MAXPGPATH];

	snprintf(partial, sizeof(partial), "%s" PARTIAL_SUFFIX, path);
	return NvwalSyncFile(fd, partial, err);
}

static bool
was_finished(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno)
{
	char path[MAXPGPATH];

	return !find_file(segments, timeline, segno, PARTIAL_SUFFIX, path) &&
		(find_file(segments, timeline, segno, "", path) ||
		 find_file(segments, timeline, segno, ".gz", path) ||
		 find_file(segments, timeline, segno, ".lz4", path));
}

static bool
rename_segment(const char *partial, const char *path, NvwalError *err)
{
	return rename(partial, path) == 0 ||
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not rename file \"%s\" to \"%s\": %m", partial,
				  path);
}

static void
finish_segment(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno, bool primary)
{
	char partial[MAXPGPATH];
	char path[MAXPGPATH];
	const char *name;
	NvwalError err;
	bool ok;

	find_file(segments, timeline, segno, PARTIAL_SUFFIX, partial);
	NvwalSegmentPath(segments, timeline, segno, path);
	name = last_dir_separator(path) + 1;
	ok = arguments.compression.algorithm == PG_COMPRESSION_NONE
		? rename_segment(partial, path, &err)
		: CompressSegment(segments, name, partial, &err);

	/* The new name must be durable before drained passes the segment. */
	if (!ok || !NvwalSyncParent(path, &err))
		FailToDrain(&err);
	if (arguments.verbose)
		pg_log_info("finished segment %s", name);
}

/*
 * As NvwalSegmentsHold().  A segment that was finished may since have been
 * compressed, or moved away by whoever archives the folder.
 */
static bool
holds(const NvwalSegments *segments, const NvwalSeam *seam)
{
	XLogSegNo segno = seam->sample_start / segments->segment_size;
	char path[MAXPGPATH];
	pg_crc32c crc;

	if (!find_file(segments, seam->timeline, segno, "", path) &&
		!find_file(segments, seam->timeline, segno, PARTIAL_SUFFIX, path))
		return seam->position / segments->segment_size > segno ||
			was_finished(segments, seam->timeline, segno);
	return NvwalChecksumSample(path, segments->segment_size, seam, &crc) && crc == seam->sample_crc;
}

NvwalSegments
FolderSegments(int segment_size)
{
	NvwalSegments segments = NvwalPlainSegments(arguments.directory, segment_size);

	segments.open = open_partial;
	segments.write = write_partial;
	segments.sync = sync_partial;
	segments.finished = finish_segment;
	segments.was_removed = was_finished;
	segments.holds = holds;
	return segments;
}

/* Does a partial segment have WAL just beyond this position? */
bool
PartialGoesBeyond(const NvwalSegments *segments, TimeLineID timeline, XLogRecPtr position)
{
	char path[MAXPGPATH];
	char wal[XLOG_BLCKSZ];
	NvwalError ignored;
	ssize_t got;

	find_file(segments, timeline, position / segments->segment_size, PARTIAL_SUFFIX, path);
	got = NvwalReadFile(path, wal, sizeof(wal),
						(off_t) XLogSegmentOffset(position, segments->segment_size), &ignored);
	return got > 0 && !pg_memory_is_all_zeros(wal, got);
}
