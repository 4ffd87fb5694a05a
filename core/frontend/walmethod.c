/*
 * walmethod.c
 *	  A WalWriteMethod that puts a ring in front of a directory of segments.
 *
 * PostgreSQL's directory method still creates, names and renames every file,
 * and writes the history and status files.  Only the contents of segments take
 * the way through the ring.  A segment is drained before it is closed, so it is
 * whole before it is renamed or marked ".done", and the ring is empty wherever
 * the stream may jump: receivelog.c closes the segment at a timeline switch.
 *
 * That makes the stream wait for files.  A caller that cannot afford it drains
 * in the background instead, and then sees to segments' files and to rebasing.
 */
#include "postgres_fe.h"

#include <fcntl.h>

#include "access/xlog_internal.h"
#include "core/frontend/walmethod.h"
#include "core/ring/drain.h"
#include "core/ring/files.h"
#include "walmethods.h"

typedef struct RingMethod
{
	WalWriteMethod base;
	WalWriteMethod *files; /* the directory method */
	const NvwalRing *ring;
	void (*await_room)(void); /* NULL unless the caller drains */
	NvwalSegments segments;
	char open_segment[MAXPGPATH]; /* its path, with any temporary suffix */
	NvwalError error;
} RingMethod;

typedef struct RingFile
{
	Walfile base;
	Walfile *file; /* the directory method's; NULL for a segment that the caller drains */
	bool is_segment;
} RingFile;

static int
open_for_drain(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno, NvwalError *err)
{
	const RingMethod *method =
		(const RingMethod *) ((const char *) segments - offsetof(RingMethod, segments));
	int fd = open(method->open_segment, O_WRONLY | O_CLOEXEC);

	if (fd < 0)
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not open file \"%s\": %m", method->open_segment);
	return fd;
}

static bool
skip_sync(int fd, const char *path, NvwalError *err)
{
	return true;
}

/* Make the directory method's last error, or its lack of one, ours. */
static void
take_files_error(RingMethod *method)
{
	method->base.lasterrstring = method->files->lasterrstring;
	method->base.lasterrno = method->files->lasterrno;
}

static int
ring_failed(RingMethod *method)
{
	method->base.lasterrstring = method->error.message;
	return -1;
}

static char *
ring_get_file_name(WalWriteMethod *base, const char *name, const char *suffix)
{
	WalWriteMethod *files = ((RingMethod *) base)->files;

	return files->ops->get_file_name(files, name, suffix);
}

/* Make the ring ready for the first byte of a segment. */
static bool
begin_segment(RingMethod *method, const char *name, const char *suffix)
{
	const NvwalRing *ring = method->ring;
	char *file_name = ring_get_file_name(&method->base, name, suffix);
	TimeLineID timeline;
	XLogSegNo segno;
	XLogRecPtr start;

	snprintf(method->open_segment, MAXPGPATH, "%s/%s", method->segments.directory, file_name);
	pg_free(file_name);

	XLogFromFileName(name, &timeline, &segno, method->segments.segment_size);
	start = segno * method->segments.segment_size;
	return (NvwalRingTimeline(ring) == timeline && NvwalRingDurable(ring) == start) ||
		NvwalRebase(ring, &method->segments, timeline, start, false, &method->error);
}

static Walfile *
ring_open_for_write(WalWriteMethod *base, const char *name, const char *suffix, size_t pad_to_size)
{
	RingMethod *method = (RingMethod *) base;
	bool is_segment = IsXLogFileName(name);
	Walfile *inner = NULL;
	RingFile *file;

	if (!is_segment || method->await_room == NULL)
	{
		if (is_segment && !begin_segment(method, name, suffix))
		{
			ring_failed(method);
			return NULL;
		}
		inner = method->files->ops->open_for_write(method->files, name, suffix, pad_to_size);
		take_files_error(method);
		if (inner == NULL)
			return NULL;
	}

	file = pg_malloc0(sizeof(RingFile));
	file->base.wwmethod = base;
	file->base.pathname = pg_strdup(name);
	file->file = inner;
	file->is_segment = is_segment;
	return &file->base;
}

static bool
make_room(RingMethod *method)
{
	if (method->await_room == NULL)
		return NvwalDrainStep(method->ring, &method->segments, &method->error);
	method->await_room();
	return true;
}

static ssize_t
append(RingMethod *method, const char *data, size_t length)
{
	size_t done = 0;

	while (done < length)
	{
		ssize_t stored = NvwalRingAppend(method->ring, data + done, length - done, &method->error);

		if (stored < 0 || (stored == 0 && !make_room(method)))
			return ring_failed(method);
		done += stored;
	}
	return (ssize_t) length;
}

static ssize_t
ring_write(Walfile *base, const void *data, size_t length)
{
	RingMethod *method = (RingMethod *) base->wwmethod;
	RingFile *file = (RingFile *) base;
	ssize_t written;

	if (file->is_segment)
		written = append(method, data, length);
	else
	{
		written = method->files->ops->write(file->file, data, length);
		take_files_error(method);
	}
	if (written > 0)
		base->currpos += written;
	return written;
}

static int
ring_sync(Walfile *base)
{
	RingMethod *method = (RingMethod *) base->wwmethod;
	RingFile *file = (RingFile *) base;

	/* WAL is durable as soon as it is in the ring. */
	int result = file->is_segment ? 0 : method->files->ops->sync(file->file);

	take_files_error(method);
	return result;
}

static int
drain_and_close(RingFile *file, WalCloseMethod how)
{
	RingMethod *method = (RingMethod *) file->base.wwmethod;
	bool drained =
		!file->is_segment || NvwalDrainAll(method->ring, &method->segments, &method->error);
	int result = method->files->ops->close(file->file, drained ? how : CLOSE_NO_RENAME);

	take_files_error(method);
	return drained ? result : ring_failed(method);
}

static int
ring_close(Walfile *base, WalCloseMethod how)
{
	RingFile *file = (RingFile *) base;
	int result = file->file != NULL ? drain_and_close(file, how) : 0;

	pg_free(base->pathname);
	pg_free(file);
	return result;
}

static bool
ring_existsfile(WalWriteMethod *base, const char *name)
{
	WalWriteMethod *files = ((RingMethod *) base)->files;

	return files->ops->existsfile(files, name);
}

static ssize_t
ring_get_file_size(WalWriteMethod *base, const char *name)
{
	RingMethod *method = (RingMethod *) base;
	ssize_t size = method->files->ops->get_file_size(method->files, name);

	take_files_error(method);
	return size;
}

static bool
ring_finish(WalWriteMethod *base)
{
	RingMethod *method = (RingMethod *) base;
	bool ok = method->files->ops->finish(method->files);

	take_files_error(method);
	return ok;
}

static void
ring_free(WalWriteMethod *base)
{
	WalWriteMethod *files = ((RingMethod *) base)->files;

	files->ops->free(files);
	pg_free(base);
}

static const WalWriteMethodOps ring_ops = {
	.open_for_write = ring_open_for_write,
	.close = ring_close,
	.existsfile = ring_existsfile,
	.get_file_size = ring_get_file_size,
	.get_file_name = ring_get_file_name,
	.write = ring_write,
	.sync = ring_sync,
	.finish = ring_finish,
	.free = ring_free,
};

/*
 * The ring has an owner and is drained; it and "directory" must outlive the
 * result.  Without "sync", the caller must sync the directory before it seals
 * the ring.
 */
WalWriteMethod *
NvwalCreateWalMethod(const NvwalRing *ring, const char *directory, bool sync)
{
	RingMethod *method = pg_malloc0(sizeof(RingMethod));

	method->base.ops = &ring_ops;
	method->base.compression_algorithm = PG_COMPRESSION_NONE;
	method->base.sync = sync;
	method->files = CreateWalDirectoryMethod(directory, PG_COMPRESSION_NONE, 0, sync);
	method->ring = ring;
	method->segments = NvwalPlainSegments(directory, (int) ring->shared->state.segment_size);
	method->segments.open = open_for_drain;
	if (!sync)
		method->segments.sync = skip_sync;
	return &method->base;
}

/*
 * The same for a caller that drains in the background, and has the ring at the
 * start of each stream.  "await_room" returns once the ring is no longer full.
 */
WalWriteMethod *
NvwalCreateBackgroundWalMethod(const NvwalRing *ring, const char *directory,
							   void (*await_room)(void))
{
	WalWriteMethod *base = NvwalCreateWalMethod(ring, directory, true);

	((RingMethod *) base)->await_room = await_room;
	return base;
}
