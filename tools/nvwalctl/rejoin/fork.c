/*
 * fork.c
 *	  Where a stopped server's history parts from its primary's.
 *
 * pg_rewind goes by timeline numbers and pg_control.  Neither is enough: two
 * servers may each have chosen the same number, even at the same position, and
 * a server that crashed, or was a standby, has WAL that pg_control does not
 * tell of.  So this reads the WAL of both.  It changes nothing.
 */
#include "postgres_fe.h"

#include "access/rmgr.h"
#include "access/xact.h"
#include "access/xlog_internal.h"
#include "tools/nvwalctl/rejoin/rejoin.h"
#include "tools/nvwalctl/steps.h"

/* Records have no hash chain, so one that is equal could be so by chance. */
#define RECORDS_TO_COMPARE 100

#define WRONG_WAY_HINT \
	"Check that --from names the current primary.  If this server is the one to lead, start it " \
	"and rejoin the other." OR_REBUILD_HINT

static char *
own_history(const char *data_directory, TimeLineID timeline)
{
	return timeline == 1
		? ""
		: TextOfFile(psprintf("%s/" XLOGDIR "/%s", data_directory, HistoryFileName(timeline)));
}

static char *
their_history(const Primary *primary, TimeLineID timeline)
{
	return timeline == 1 ? ""
						 : PrimaryFileText(primary, PathIn(XLOGDIR, HistoryFileName(timeline)));
}

History
HistoryOfPrimary(const Primary *primary)
{
	char *text = their_history(primary, primary->timeline);

	if (text == NULL)
		Decline(psprintf("%s lacks history file \"%s\"", primary->name,
						 HistoryFileName(primary->timeline)),
				NULL, "Copy it into that server's pg_wal, from the archive or from a standby.");
	return ParseHistory(text, primary->timeline, PQhost(primary->connection));
}

/* The checkpoint at which a start would begin its recovery */
static XLogRecPtr
first_checkpoint(const char *data_directory, const ControlFileData *control)
{
	static const char field[] = "CHECKPOINT LOCATION: ";
	char *label = TextOfFile(PathIn(data_directory, "backup_label"));
	char *line = label != NULL ? strstr(label, field) : NULL;

	return line != NULL ? LsnFromText(line + strlen(field)) : control->checkPoint;
}

/* Read from "start" to the end of the WAL.  fork->end stays invalid if there is none. */
static void
find_end(Fork *fork, XLogRecPtr start)
{
	fork->end = InvalidXLogRecPtr;
	for (const XLogRecord *record = ViewRecordAt(fork->own, start); record != NULL;
		 record = ViewNextRecord(fork->own))
	{
		fork->last_record = fork->own->reader->ReadRecPtr;
		fork->end = fork->own->reader->EndRecPtr;
	}
}

/* Does the history pass through the position that pg_control has reached? */
static bool
descends_from(const History *history, TimeLineID timeline, const ControlFileData *control)
{
	for (int i = 0; i < history->count - 1; i++)
	{
		if (history->entries[i].tli == timeline)
			return history->entries[i].end > control->checkPoint &&
				history->entries[i].end >= control->minRecoveryPoint;
	}
	return false;
}

static void
view_timeline(WalView *view, TimeLineID timeline)
{
	char *text = own_history(view->data_directory, timeline);

	if (text == NULL)
		Decline(psprintf("\"%s\" lacks history file \"%s\"", view->data_directory,
						 HistoryFileName(timeline)),
				NULL, "Copy it into pg_wal from the archive." OR_REBUILD_HINT);
	view->history = ParseHistory(text, timeline, view->data_directory);
	view->segno = 0;
	if (view->reader != NULL)
		XLogReaderFree(view->reader);
	view->reader = NULL;
}

/* The server is on the newest timeline of which it has a record; pg_control may lag. */
static void
find_own_history(Fork *fork, const Directory *directory, const ControlFileData *control)
{
	TimeLineID known = Max(control->checkPointCopy.ThisTimeLineID, control->minRecoveryPointTLI);
	TimeLineID newest = known;
	XLogRecPtr start = first_checkpoint(directory->path, control);
	const History *history = &fork->own->history;

	for (SimpleStringListCell *name = NamesIn(directory->wal_path).head; name; name = name->next)
	{
		TimeLineID timeline = strtoul(name->val, NULL, 16);

		if (!IsTLHistoryFileName(name->val) || timeline <= known)
			continue;
		view_timeline(fork->own, timeline);
		if (!descends_from(history, known, control))
			continue;
		find_end(fork, start);
		if (fork->end > history->entries[history->count - 1].begin)
			newest = timeline;
	}

	view_timeline(fork->own, newest);
	find_end(fork, start);
	if (XLogRecPtrIsInvalid(fork->end))
		Decline(psprintf("could not read the checkpoint at %X/%X in \"%s\"", LSN_FORMAT_ARGS(start),
						 directory->wal_path),
				NULL, "Put the segment that holds it back." OR_REBUILD_HINT);
}

typedef enum Likeness
{
	ALIKE,
	UNLIKE,
	UNKNOWN, /* one of the two no longer has the segment */
} Likeness;

/* If they are alike, *previous is set to the start of the record before. */
static Likeness
compare_records(const Fork *fork, XLogRecPtr position, XLogRecPtr *previous)
{
	const XLogRecord *own = ViewRecordAt(fork->own, position);
	const XLogRecord *theirs = ViewRecordAt(fork->theirs, position);

	if (fork->own->missing != NULL || fork->theirs->missing != NULL)
		return UNKNOWN;
	if (own == NULL || theirs == NULL || own->xl_crc != theirs->xl_crc)
		return UNLIKE;
	*previous = own->xl_prev;
	return ALIKE;
}

/* A timeline's first record says when it began, and so tells two of one number apart. */
static bool
is_same_timeline(const Fork *fork, int i)
{
	const TimeLineHistoryEntry *own = &fork->own->history.entries[i];
	const TimeLineHistoryEntry *theirs = &fork->theirs->history.entries[i];
	char *own_text;
	char *their_text;
	XLogRecPtr ignored;

	if (own->tli != theirs->tli || own->begin != theirs->begin)
		return false;
	own_text = own_history(fork->own->data_directory, own->tli);
	their_text = their_history(fork->theirs->primary, own->tli);
	if (own_text != NULL && their_text != NULL && strcmp(own_text, their_text) != 0)
		return false;
	return fork->end <= own->begin || compare_records(fork, own->begin, &ignored) != UNLIKE;
}

static void
find_point(Fork *fork, const Primary *primary)
{
	const History *own = &fork->own->history;
	const History *theirs = &fork->theirs->history;
	int last = 0;

	while (last + 1 < Min(own->count, theirs->count) && is_same_timeline(fork, last + 1))
		last++;

	if (last + 1 < theirs->count)
		fork->point = last + 1 < own->count ? Min(own->entries[last].end, theirs->entries[last].end)
											: theirs->entries[last].end;
	else if (last + 1 < own->count)
		Decline(psprintf("%s is on an older timeline than this server", primary->name),
				psprintf("It is on timeline %u, which this server left for timeline %u at %X/%X.",
						 NewestTimeline(theirs), NewestTimeline(own),
						 LSN_FORMAT_ARGS(own->entries[last].end)),
				WRONG_WAY_HINT);
	else if (fork->end > primary->end)
		Decline(psprintf("%s has less WAL than this server", primary->name),
				psprintf("Both are on timeline %u.  Its WAL ends at %X/%X, and this server's at "
						 "%X/%X.",
						 NewestTimeline(own), LSN_FORMAT_ARGS(primary->end),
						 LSN_FORMAT_ARGS(fork->end)),
				WRONG_WAY_HINT);
}

pg_noreturn static void
decline_other_wal(const Primary *primary, XLogRecPtr position)
{
	Decline(psprintf("%s has other WAL than this server on the same timeline", primary->name),
			psprintf("They differ at %X/%X.  One of them was started from a copy, as a primary.",
					 LSN_FORMAT_ARGS(position)),
			WRONG_WAY_HINT);
}

/* "position" is the start of the last record that the histories say both have. */
static void
require_same_wal(const Fork *fork, XLogRecPtr position)
{
	Likeness likeness = ALIKE;

	for (int i = 0; i < RECORDS_TO_COMPARE && likeness == ALIKE && position != 0; i++)
		likeness = compare_records(fork, position, &position);
	if (likeness == UNLIKE)
		decline_other_wal(fork->theirs->primary, position);
}

/* Pass on a record of the server's own that a rewind cannot do without. */
static const XLogRecord *
needed(const Fork *fork, const XLogRecord *record)
{
	if (record == NULL)
		Decline("this server no longer has the WAL that a rewind needs",
				fork->own->missing != NULL
					? psprintf("Segment \"%s\" is missing.", fork->own->missing)
					: psprintf("There is no valid record at %X/%X.",
							   LSN_FORMAT_ARGS(fork->own->reader->currRecPtr)),
				"Set restore_command, if the WAL is in an archive." OR_REBUILD_HINT);
	return record;
}

static bool
is_checkpoint(const XLogRecord *record)
{
	uint8 info = record->xl_info & ~XLR_INFO_MASK;

	return record->xl_rmid == RM_XLOG_ID &&
		(info == XLOG_CHECKPOINT_SHUTDOWN || info == XLOG_CHECKPOINT_ONLINE);
}

static bool
is_commit(const XLogRecord *record)
{
	uint8 info = record->xl_info & XLOG_XACT_OPMASK;

	return record->xl_rmid == RM_XACT_ID &&
		(info == XLOG_XACT_COMMIT || info == XLOG_XACT_COMMIT_PREPARED);
}

/* Walk back from "position" to a checkpoint, and then see that the WAL is whole from there. */
static void
find_checkpoint(Fork *fork, XLogRecPtr position)
{
	const XLogRecord *record = needed(fork, ViewRecordAt(fork->own, position));
	XLogReaderState *reader = fork->own->reader;

	while (!is_checkpoint(record))
		record = needed(fork, ViewRecordAt(fork->own, record->xl_prev));
	memcpy(&fork->checkpoint, XLogRecGetData(reader), sizeof(CheckPoint));
	fork->checkpoint_start = reader->ReadRecPtr;
	fork->checkpoint_end = reader->EndRecPtr;

	while (reader->EndRecPtr < fork->end)
	{
		record = needed(fork, ViewNextRecord(fork->own));
		fork->own_commits += reader->EndRecPtr > fork->point && is_commit(record);
	}
}

static void
require_rewindable(const Directory *directory, const ControlFileData *control, const Fork *fork)
{
	const char *message = "this server has WAL that the primary lacks, and cannot be rewound";

	if (control->data_checksum_version == 0 && !control->wal_log_hints)
		Decline(message, "It ran with neither data checksums nor wal_log_hints.", REBUILD_HINT);
	if (PathExists(PathIn(directory->path, "backup_label")) ||
		!XLogRecPtrIsInvalid(control->backupStartPoint) || control->minRecoveryPoint > fork->end)
		Decline(message, "It has not yet recovered from a base backup or an earlier rewind.",
				REBUILD_HINT);
	if (!fork->theirs->primary->full_page_writes)
		Decline(message, "The primary has full_page_writes off.",
				"Turn it on there, run CHECKPOINT, and run this again.");
}

static void
examine_own_branch(Fork *fork, const Directory *directory, const ControlFileData *control)
{
	const char *restore_command = NvwalConfigValue(&directory->config, "restore_command");
	const XLogRecord *first;
	XLogRecPtr last_shared;

	require_rewindable(directory, control, fork);
	fork->own->restore_command = restore_command[0] != '\0' ? restore_command : NULL;
	first = ViewRecordAt(fork->own, fork->point);
	if (first == NULL && fork->own->missing == NULL)
		decline_other_wal(fork->theirs->primary, fork->point);
	last_shared = needed(fork, first)->xl_prev;
	require_same_wal(fork, last_shared);

	fork->own->primary = fork->theirs->primary;
	fork->own->primary_history = &fork->theirs->history;
	fork->own->shared_end = fork->point;

	/* A standby's files lack what it had not written out by its last restartpoint. */
	find_checkpoint(fork, Min(last_shared, control->checkPoint));
}

/* "ring" has the directory's undrained WAL, or is NULL. */
Fork
FindFork(const Directory *directory, const ControlFileData *control, const NvwalRing *ring,
		 const Primary *primary)
{
	Fork fork = {.own = pg_malloc0_object(WalView), .theirs = pg_malloc0_object(WalView)};

	fork.own->segment_size = fork.theirs->segment_size = (int) control->xlog_seg_size;
	fork.own->data_directory = directory->path;
	fork.own->ring = ring;
	fork.theirs->primary = primary;
	fork.theirs->history = HistoryOfPrimary(primary);

	find_own_history(&fork, directory, control);
	find_point(&fork, primary);
	fork.needs_rewind =
		!XLogRecPtrIsInvalid(fork.point) && Max(fork.end, control->minRecoveryPoint) > fork.point;
	if (fork.needs_rewind)
		examine_own_branch(&fork, directory, control);
	else
		require_same_wal(&fork, fork.last_record);
	return fork;
}
