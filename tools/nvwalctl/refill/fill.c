/*
 * fill.c
 *	  Writing what a survey has found into pg_wal.
 *
 * Only bytes that no intact record of the directory occupies are written, in
 * order, and each segment is durable before the next is begun.  So wherever this
 * is cut short, recovery finds a prefix of the same history.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "core/ring/files.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/refill/survey.h"

static char *
find_history_file(const Survey *survey, TimeLineID timeline)
{
	char *text = NULL;

	/* The last that has it, so that a source's file counts before a stray one of our own. */
	for (int i = survey->count - 1; text == NULL && i >= 0; i--)
		text = survey->sources[i]->methods->history_file(survey->sources[i], timeline);
	return text;
}

static TimeLineID
first_new_timeline(const Survey *survey)
{
	return NewestTimeline(&survey->sources[0]->history) + 1;
}

/* Would the standby's recovery go on to the timeline on which the new WAL ends? */
void
RequireFollowable(const Directory *directory, const Survey *survey)
{
	TimeLineID last = TimelineBefore(survey->history, survey->end);
	const char *goal = NvwalConfigValue(&directory->config, "recovery_target_timeline");
	bool latest = goal[0] == '\0' || strcmp(goal, "latest") == 0;
	NvwalError err;

	if (last < first_new_timeline(survey))
		return;
	NvwalFail(&err, NVWAL_ERROR_REFUSED, "this standby would not follow the sources to timeline %u",
			  last);
	if (!latest && strtoul(goal, NULL, 0) != last)
	{
		NvwalHint(&err, "Set its recovery_target_timeline to \"latest\".");
		Fail(&err);
	}

	/* Recovery looks for the latest timeline by counting, and stops at a missing file. */
	for (TimeLineID timeline = first_new_timeline(survey); latest && timeline <= last; timeline++)
	{
		if (find_history_file(survey, timeline) != NULL)
			continue;
		NvwalDetail(&err, "No source has the history file of timeline %u.", timeline);
		NvwalHint(&err, "Set its recovery_target_timeline to %u.", last);
		Fail(&err);
	}
}

static void
write_history_files(const Directory *directory, const Survey *survey)
{
	TimeLineID last = TimelineBefore(survey->history, survey->end);

	for (TimeLineID timeline = first_new_timeline(survey); timeline <= last; timeline++)
	{
		const char *text = find_history_file(survey, timeline);
		const char *name = HistoryFileName(timeline);
		NvwalError err;

		if (text != NULL &&
			(!NvwalCreateFile(psprintf("%s/%s", directory->wal_path, name), text, strlen(text),
							  &err) ||
			 !SetArchiveStatus(directory, name, !survey->standby, &err)))
			Fail(&err);
	}
}

/* Put bytes [from, to) of a segment into one timeline's file. */
static void
write_file(const char *path, char *segment, uint32 size, size_t from, size_t to)
{
	struct stat st;
	bool exists = stat(path, &st) == 0;
	NvwalError err;
	int fd;

	/* A new timeline's file begins with the old one's WAL, so it must appear whole. */
	if (!exists || st.st_size != size)
	{
		if (!exists)
			memset(segment + to, 0, size - to);
		if (!NvwalCreateFile(path, segment, size, &err))
			Fail(&err);
		return;
	}

	fd = open(path, O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		NvwalFail(&err, NVWAL_ERROR_SYSTEM, "could not open file \"%s\": %m", path);
	if (fd < 0 || !NvwalWriteFile(fd, path, segment + from, to - from, (off_t) from, &err) ||
		!NvwalSyncFile(fd, path, &err))
		Fail(&err);
	close(fd);
}

/* Write the part of a piece that lies in one segment. */
static void
write_part(const Directory *directory, const Survey *survey, const Piece *part)
{
	Source *own = survey->sources[0];
	uint32 size = SegmentSize(own);
	NvwalSegments files = NvwalPlainSegments(directory->wal_path, (int) size);
	XLogSegNo segno = part->from / size;
	XLogRecPtr start = segno * size;
	size_t from = part->from - start;
	char *segment = SourceSegment(own, segno);
	const char *wal = SourceSegment(part->source, segno);

	/* Each timeline that the segment is on has a file of its own. */
	for (int i = 0; i < survey->history->count; i++)
	{
		const TimeLineHistoryEntry *timeline = &survey->history->entries[i];
		XLogRecPtr to = Min(part->to, TimelineEnd(survey->history, i));
		char path[MAXPGPATH];

		NvwalSegmentPath(&files, timeline->tli, segno, path);
		if (to <= part->from || (timeline->begin >= to && access(path, F_OK) != 0))
			continue;
		memcpy(segment + from, wal + from, to - part->from);
		write_file(path, segment, size, from, to - start);
	}
}

static void
write_piece(const Directory *directory, const Survey *survey, const Piece *piece)
{
	uint32 size = SegmentSize(piece->source);

	for (Piece part = *piece; part.from < piece->to; part.from = part.to)
	{
		part.to = Min(piece->to, part.from - part.from % size + size);
		ShowProgress("writing WAL", part.from);
		write_part(directory, survey, &part);
	}
}

/* The sources have been read a second time, and may have lost WAL since the first. */
static void
read_back(const Survey *survey)
{
	Source *own = survey->sources[0];
	XLogRecPtr end = survey->own_last;
	NvwalError err;

	own->history = *survey->history;
	ReadFilesOnly(own);
	for (; end < survey->end && ReadRecordAt(own->reader, end); end = own->reader->EndRecPtr)
		ShowProgress("verifying WAL", end);
	if (end >= survey->end)
		return;
	NvwalFail(&err, NVWAL_ERROR_REFUSED, "the WAL in \"%s\" ends at %X/%X, and not at %X/%X",
			  own->label, LSN_FORMAT_ARGS(end), LSN_FORMAT_ARGS(survey->end));
	NvwalDetail(&err, "A source has changed while it was being read.");
	NvwalHint(&err, "Run this again.");
	Fail(&err);
}

/*
 * A run that was cut short may have left WAL that is not yet durable, and full
 * segments that the archiver has not been told of.  So this does not only look
 * at what the present run wrote.
 */
static void
finish_segments(const Directory *directory, const Survey *survey)
{
	const Source *own = survey->sources[0];
	uint32 size = SegmentSize(own);
	NvwalSegments files = NvwalPlainSegments(directory->wal_path, (int) size);
	NvwalError err;

	for (XLogSegNo segno = own->control->checkPointCopy.redo / size; segno * size < survey->end;
		 segno++)
	{
		XLogRecPtr end = Min((segno + 1) * size, survey->end);
		TimeLineID timeline = TimelineBefore(survey->history, end);
		char path[MAXPGPATH];
		int fd;

		NvwalSegmentPath(&files, timeline, segno, path);
		if (access(path, F_OK) != 0)
			continue;
		fd = files.open(&files, timeline, segno, &err);
		if (fd < 0 || !files.sync(fd, path, &err))
			Fail(&err);
		close(fd);
		if (end % size == 0 &&
			!SetArchiveStatus(directory, last_dir_separator(path) + 1, !survey->standby, &err))
			Fail(&err);
	}
}

/* The directory's own ring must have been drained, unless it is lost. */
void
FillWal(const Directory *directory, const Survey *survey)
{
	write_history_files(directory, survey);
	for (int i = 0; i < survey->piece_count; i++)
		write_piece(directory, survey, &survey->pieces[i]);
	read_back(survey);
	finish_segments(directory, survey);
}
