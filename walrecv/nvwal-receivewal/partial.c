/*
 * partial.c
 *	  The segment that the ring is being drained into.
 *
 * The ring drains into NAME.partial, which has a segment's full size.  Once it
 * is complete and durable it becomes NAME, NAME.gz or NAME.lz4.  Only then does
 * drained pass its end, so after a crash the step is taken again.
 *
 * Anyone may move or change that file meanwhile, so the segment is kept in memory
 * too, and that copy is the one that counts.  The file is written again when it
 * differs, and is compared in full before it is finished or left.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "common/file_utils.h"
#include "common/logging.h"
#include "core/ring/files.h"
#include "core/ring/marker.h"
#include "walmethods.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

/* For a file that is in the way, and holds something that we do not */
#define ASIDE_SUFFIX ".unknown"

static struct
{
	Segment segment; /* its timeline is 0 unless one is open */
	char path[MAXPGPATH];
	char *wal;
	size_t length;				/* of what is known to be WAL */
	struct stat file;			/* as we left it; zeros if it has to be compared */
	bool has_file;				/* it has been in order once */
	bool whole[OWN_FILE_KINDS]; /* which of its other files need no second look */
} partial;

static void
forget_partial(void)
{
	pg_free(partial.wal);
	memset(&partial, 0, sizeof(partial));
}

/* This takes over contents.wal, and writes nothing yet. */
void
OpenPartial(const Segment *segment, Contents contents)
{
	forget_partial();
	partial.segment = *segment;
	partial.wal = contents.wal;
	partial.length = contents.sound;
	FindFile(segment, FILE_PARTIAL, partial.path);
}

static bool
rename_file(const char *from, const char *to, NvwalError *err)
{
	if (rename(from, to) != 0)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not rename file \"%s\" to \"%s\": %m",
						 from, to);
	return NvwalSyncParent(to, err);
}

/* Would "wal" change anything in "old"?  Zeros are where nothing has been written yet. */
static bool
overwrites(const char *wal, const char *old, size_t length)
{
	for (size_t i = 0; i < length; i++)
	{
		if (old[i] != 0 && old[i] != wal[i])
			return true;
	}
	return false;
}

/* Does a file hold anything that our copy does not? */
static bool
has_more(const Contents *file)
{
	return overwrites(partial.wal, file->wal, partial.segment.size);
}

static bool
set_aside(const char *path, NvwalError *err)
{
	char aside[MAXPGPATH];

	snprintf(aside, sizeof(aside), "%s" ASIDE_SUFFIX, path);
	for (int number = 2; access(aside, F_OK) == 0; number++)
		snprintf(aside, sizeof(aside), "%s" ASIDE_SUFFIX "%d", path, number);
	pg_log_warning("file \"%s\" does not match the segment's WAL, and is kept as \"%s\"", path,
				   aside);
	return rename_file(path, aside, err);
}

static bool
open_file(int *fd, NvwalError *err)
{
	*fd = open(partial.path, O_WRONLY | O_CLOEXEC);
	return *fd >= 0 ||
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not open file \"%s\": %m", partial.path);
}

/* A process that crashed may have synced neither the contents nor the name. */
static bool
adopt_file(NvwalError *err)
{
	int fd;
	bool ok;

	if (!open_file(&fd, err))
		return false;
	ok = NvwalSyncFile(fd, partial.path, err) && NvwalSyncParent(partial.path, err);
	close(fd);
	return ok;
}

/* Make the file equal our copy.  "st" is NULL if there is none. */
static bool
restore_file(const struct stat *st, NvwalError *err)
{
	Contents file = st != NULL ? ReadContents(&partial.segment, FILE_PARTIAL) : (Contents){0};
	bool equal = st != NULL && st->st_size == partial.segment.size &&
		memcmp(file.wal, partial.wal, partial.segment.size) == 0;
	bool foreign = st != NULL && !equal && has_more(&file);

	pg_free(file.wal);
	if (equal)
		return (partial.has_file && st->st_ino == partial.file.st_ino) || adopt_file(err);
	if (partial.has_file)
		pg_log_warning("file \"%s\" was moved or changed, and is written again", partial.path);
	return (!foreign || set_aside(partial.path, err)) &&
		NvwalCreateFile(partial.path, partial.wal, partial.segment.size, err);
}

/* Unless "thorough", a file that looks untouched is not read. */
static bool
check_file(bool thorough, NvwalError *err)
{
	struct stat st;
	bool exists = stat(partial.path, &st) == 0;

	if (!exists && errno != ENOENT)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not stat file \"%s\": %m", partial.path);
	if (exists && !thorough && st.st_ino == partial.file.st_ino &&
		st.st_size == partial.segment.size &&
		memcmp(&st.st_ctim, &partial.file.st_ctim, sizeof(st.st_ctim)) == 0)
		return true;
	if (!restore_file(exists ? &st : NULL, err))
		return false;
	partial.has_file = true;
	(void) stat(partial.path, &partial.file);
	return true;
}

/* A restore would take this other file of the segment for all of it, and miss commits. */
static bool
clear_rival(FileKind kind, NvwalError *err)
{
	char path[MAXPGPATH];
	Contents file;
	bool foreign;

	if (partial.whole[kind] || !FindFile(&partial.segment, kind, path))
		return true;
	file = ReadContents(&partial.segment, kind);
	partial.whole[kind] = file.whole;
	foreign = file.sound == 0 || has_more(&file);
	pg_free(file.wal);

	if (file.whole)
		return true;
	if (kind == FILE_GZIP_PARTIAL || kind == FILE_LZ4_PARTIAL)
		return file.sound > partial.length ? set_aside(path, err) : NvwalRemoveFile(path, err);
	if (foreign)
		return set_aside(path, err);
	pg_log_warning("file \"%s\" is not a whole segment, and gives way to \"%s\"", path,
				   partial.path);
	return NvwalRemoveFile(path, err);
}

/* Our own file must be durable before another goes; and that may have been ours, just renamed. */
static bool
put_in_order(bool thorough, NvwalError *err)
{
	if (!check_file(thorough, err))
		return false;
	for (FileKind kind = FILE_FINISHED; kind < OWN_FILE_KINDS; kind++)
	{
		if (!clear_rival(kind, err))
			return false;
	}
	return check_file(false, err);
}

/* Undo what others have done to the segment's files. */
bool
TendPartial(NvwalError *err)
{
	return partial.segment.timeline == 0 || DESPITE_SWEEPS(put_in_order(false, err), err);
}

static bool
compression_failed(WalWriteMethod *method, const char *name, NvwalError *err)
{
	errno = method->lasterrno;
	return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not compress segment \"%s/%s\": %s",
					 arguments.directory, name, GetLastWalMethodError(method));
}

/* Durably write NAME.gz or NAME.lz4; with ".partial" after it, unless it is finished. */
static bool
compress_partial(bool finished, NvwalError *err)
{
	WalWriteMethod *method = CreateWalDirectoryMethod(
		arguments.directory, arguments.compression.algorithm, arguments.compression.level, true);
	WalCloseMethod ending = finished ? CLOSE_NORMAL : CLOSE_NO_RENAME;
	char name[MAXFNAMELEN];
	char leftover[MAXPGPATH];
	char *copy_name;
	Walfile *copy;
	bool ok;

	XLogFileName(name, partial.segment.timeline, partial.segment.start / partial.segment.size,
				 (int) partial.segment.size);
	copy_name = method->ops->get_file_name(method, name, PARTIAL_SUFFIX);

	/* The method would write over an earlier attempt without truncating it. */
	snprintf(leftover, sizeof(leftover), "%s/%s", arguments.directory, copy_name);
	(void) unlink(leftover);
	pg_free(copy_name);

	copy = method->ops->open_for_write(method, name, PARTIAL_SUFFIX, 0);
	ok =
		(copy != NULL && method->ops->write(copy, partial.wal, partial.length) == partial.length) ||
		compression_failed(method, name, err);
	if (copy != NULL && method->ops->close(copy, ok ? ending : CLOSE_UNLINK) != 0 && ok)
		ok = compression_failed(method, name, err);
	method->ops->free(method);
	return ok;
}

/* Leave an unfinished segment.  With --compress, scripts expect pg_receivewal's file too. */
bool
ClosePartial(NvwalError *err)
{
	bool plain = arguments.compression.algorithm == PG_COMPRESSION_NONE;

	if (partial.segment.timeline != 0 &&
		!DESPITE_SWEEPS(put_in_order(true, err) && (plain || compress_partial(false, err)), err))
		return false;
	forget_partial();
	return true;
}

/* A segment that is not open is drained from its first byte; see ResumeSegment(). */
static int
open_for_drain(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno, NvwalError *err)
{
	Segment segment = {timeline, segno * segments->segment_size, segments->segment_size};
	int fd = -1;

	if (timeline != partial.segment.timeline || segment.start != partial.segment.start)
	{
		if (!ClosePartial(err))
			return -1;
		OpenPartial(&segment, BestContents(&segment));
	}
	return DESPITE_SWEEPS(put_in_order(false, err) && open_file(&fd, err), err) ? fd : -1;
}

/*
 * A stream starts by repeating the partial segment.  If the server has lost WAL
 * and written other WAL in its place, the file is the only copy of the first.
 */
static bool
write_partial(int fd, const char *path, const void *data, size_t length, off_t offset,
			  NvwalError *err)
{
	Assert(offset <= partial.length);
	if (!overwrites(data, partial.wal + offset, Min(length, partial.length - offset)))
	{
		memcpy(partial.wal + offset, data, length);
		partial.length = Max(partial.length, offset + length);
		return NvwalWriteFile(fd, partial.path, partial.wal + offset, length, offset, err);
	}
	NvwalFail(err, NVWAL_ERROR_REFUSED, "the server's WAL differs from that in file \"%s\"",
			  partial.path);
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
	(void) fstat(fd, &partial.file);
	return NvwalSyncFile(fd, partial.path, err);
}

/* Was it finished before a crash, perhaps in another form than we would give it now? */
static bool
has_compressed_twin(void)
{
	char path[MAXPGPATH];
	bool found = false;

	for (FileKind kind = FILE_GZIP; kind <= FILE_LZ4 && !found; kind++)
	{
		Contents file;

		if (!partial.whole[kind] || !FindFile(&partial.segment, kind, path))
			continue;
		file = ReadContents(&partial.segment, kind);
		found = file.whole && memcmp(file.wal, partial.wal, partial.segment.size) == 0 &&
			fsync_fname(path, false) == 0;
		pg_free(file.wal);
	}
	return found;
}

/* The new name must be durable before drained passes the segment. */
static bool
publish(NvwalError *err)
{
	char path[MAXPGPATH];

	if (has_compressed_twin())
		return NvwalRemoveFile(partial.path, err);
	if (arguments.compression.algorithm != PG_COMPRESSION_NONE)
		return compress_partial(true, err) && NvwalRemoveFile(partial.path, err);
	FindFile(&partial.segment, FILE_FINISHED, path);
	return check_file(true, err) && rename_file(partial.path, path, err);
}

static void
finish_segment(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno, bool primary)
{
	NvwalError err;

	while (!DESPITE_SWEEPS(publish(&err), &err))
		AwaitDiskOrFail(&err);
	if (arguments.verbose)
		pg_log_info("finished segment at %X/%X (timeline %u)",
					LSN_FORMAT_ARGS(partial.segment.start + partial.segment.size), timeline);
	forget_partial();
}

/* As NvwalSegmentsHold(), for the end of an earlier stream.  Only a partial segment matters. */
static bool
holds(const NvwalSegments *segments, const NvwalSeam *seam)
{
	size_t size = segments->segment_size;
	Segment segment = {seam->timeline, seam->sample_start - seam->sample_start % size, size};
	char path[MAXPGPATH];
	pg_crc32c crc;

	return FindFile(&segment, FILE_PARTIAL, path) &&
		NvwalChecksumSample(path, segments->segment_size, seam, &crc) && crc == seam->sample_crc;
}

NvwalSegments
FolderSegments(int segment_size)
{
	return (NvwalSegments){
		.directory = arguments.directory,
		.segment_size = segment_size,
		.open = open_for_drain,
		.write = write_partial,
		.sync = sync_partial,
		.finished = finish_segment,
		.holds = holds,
	};
}
