/*
 * walview.c
 *	  One history's WAL, read from wherever its segments are.
 *
 * Nothing is written to the data directory, and a ring is read without being
 * drained, so that every check can come before the first change.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "common/archive.h"
#include "core/ring/files.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/rejoin/rejoin.h"
#include "tools/nvwalctl/steps.h"

static bool
load_file(WalView *view, const char *path)
{
	NvwalError err;
	ssize_t length = NvwalReadFile(path, view->segment, view->segment_size, 0, &err);

	if (length < 0 && err.errnum != ENOENT)
		Fail(&err);
	return length == view->segment_size;
}

/* Lay over the segment what a drain would write there.  Returns false if that is nothing. */
static bool
load_undrained(WalView *view, XLogSegNo segno)
{
	TimeLineID timeline = TimelineOfSegment(&view->history, segno, view->segment_size);
	XLogRecPtr start = segno * view->segment_size;
	bool found = false;

	for (size_t offset = 0, length; view->ring != NULL && offset < view->segment_size;
		 offset += length)
	{
		length = view->segment_size - offset;
		found |=
			NvwalRingRead(view->ring, timeline, start + offset, view->segment + offset, &length);
	}
	return found;
}

static bool
load_own(WalView *view, XLogSegNo segno, const char *name)
{
	bool found;

	if (view->data_directory == NULL)
		return false;
	memset(view->segment, 0, view->segment_size);
	found = load_file(view, psprintf("%s/" XLOGDIR "/%s", view->data_directory, name));
	return load_undrained(view, segno) || found;
}

static bool
load_from_primary(WalView *view, XLogSegNo segno, const char *name)
{
	if (view->primary == NULL)
		return false;
	if (view->primary_history != NULL)
	{
		if (segno >= view->shared_end / view->segment_size)
			return false;
		name = SegmentOfHistory(view->primary_history, segno, view->segment_size);
	}
	return ReadPrimaryFile(view->primary, PathIn(XLOGDIR, name), view->segment, view->segment_size);
}

/* Run a command where the server would, and keep its output out of ours. */
static bool
run_in(const char *folder, const char *command)
{
	int here = open(".", O_PATH | O_CLOEXEC);
	int status;

	Must(chdir(folder) == 0, "change to directory", folder);
	fflush(NULL);
	/* NOLINTNEXTLINE(cert-env33-c): restore_command is a shell command */
	status = system(psprintf("exec >&2; %s", command));
	if (here >= 0)
	{
		Must(fchdir(here) == 0, "leave directory", folder);
		close(here);
	}
	return status == 0;
}

static bool
load_from_archive(WalView *view, const char *name)
{
	const char *tmpdir = getenv("TMPDIR");
	char *folder = make_absolute_path(PathIn(tmpdir != NULL ? tmpdir : "/tmp", "nvwalctl.XXXXXX"));
	char oldest_needed[MAXFNAMELEN];
	char *path;
	bool found;

	if (view->restore_command == NULL)
		return false;
	Must(mkdtemp(folder) != NULL, "create directory", folder);
	path = PathIn(folder, name);

	/* As in the server, a %r of zero tells the command to remove nothing. */
	XLogFileName(oldest_needed, 0, 0, view->segment_size);
	found = run_in(view->data_directory,
				   BuildRestoreCommand(view->restore_command, path, name, oldest_needed)) &&
		load_file(view, path);
	RemovePath(folder);
	return found;
}

/* Bring a segment into view->segment, if it is anywhere. */
bool
ViewSegment(WalView *view, XLogSegNo segno)
{
	char *name;

	if (segno == view->segno)
		return true;
	if (view->segment == NULL)
		view->segment = pg_malloc(view->segment_size);
	name = SegmentOfHistory(&view->history, segno, view->segment_size);
	if (load_own(view, segno, name) || load_from_primary(view, segno, name) ||
		load_from_archive(view, name))
	{
		view->segno = segno;
		return true;
	}
	view->segno = 0;
	view->missing = name;
	return false;
}

static int
read_page(XLogReaderState *reader, XLogRecPtr page, int length, XLogRecPtr record, char *buffer)
{
	WalView *view = reader->private_data;

	if (!ViewSegment(view, page / view->segment_size))
		return -1;
	memcpy(buffer, view->segment + page % view->segment_size, XLOG_BLCKSZ);
	return XLOG_BLCKSZ;
}

/* NULL at the end of the WAL.  view->reader has the record's position and data. */
const XLogRecord *
ViewNextRecord(WalView *view)
{
	char *ignored;

	view->missing = NULL;
	return XLogReadRecord(view->reader, &ignored);
}

const XLogRecord *
ViewRecordAt(WalView *view, XLogRecPtr position)
{
	if (view->reader == NULL)
		view->reader =
			XLogReaderAllocate(view->segment_size, NULL, XL_ROUTINE(.page_read = read_page), view);
	Must(view->reader != NULL, "allocate a reader for", XLOGDIR);
	XLogBeginRead(view->reader, position);
	return ViewNextRecord(view);
}
