/*
 * catchup.c
 *	  The WAL that a standby must replay before its slot's begins.
 *
 * A new slot holds WAL only from the primary's last checkpoint on.  The primary's
 * next checkpoint may remove what lies before that, so it is fetched at once.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "access/xlog_internal.h"
#include "common/logging.h"
#include "tools/nvwalctl/rejoin/rejoin.h"
#include "tools/nvwalctl/steps.h"

/* The first segment that the server does not have all of */
static XLogSegNo
first_lacking(const Fork *fork)
{
	return (fork->needs_rewind ? fork->point : fork->end) / fork->own->segment_size;
}

/* pg_rewind has replay begin at the earlier of the two servers' checkpoints. */
static XLogSegNo
first_replayed(const Fork *fork)
{
	if (!fork->needs_rewind)
		return first_lacking(fork);
	return Min(fork->checkpoint.redo, fork->theirs->primary->control.checkPointCopy.redo) /
		fork->own->segment_size;
}

static char *
their_name(const Fork *fork, XLogSegNo segno)
{
	return SegmentOfHistory(&fork->theirs->history, segno, fork->theirs->segment_size);
}

/* An archive may have it; only the standby can find that out. */
static void
do_without(const Directory *directory, const Fork *fork, XLogSegNo segno)
{
	if (NvwalConfigValue(&directory->config, "restore_command")[0] == '\0')
		Decline(psprintf("%s no longer has the WAL that this server needs",
						 fork->theirs->primary->name),
				psprintf("Segment \"%s\" has been removed.", their_name(fork, segno)),
				"Set restore_command, if the WAL is in an archive." OR_REBUILD_HINT);
}

void
RequireWalToCatchUp(const Directory *directory, const Fork *fork)
{
	const Primary *primary = fork->theirs->primary;

	/* The primary's newest segments may have no file yet. */
	XLogSegNo kept = primary->control.checkPointCopy.redo / fork->own->segment_size;

	for (XLogSegNo segno = first_replayed(fork); segno < kept; segno++)
	{
		if (segno < first_lacking(fork)
				? ViewSegment(fork->own, segno)
				: PrimaryHasFile(primary, PathIn(XLOGDIR, their_name(fork, segno))))
			continue;
		do_without(directory, fork, segno);
		pg_log_warning("the primary no longer has segment \"%s\"", their_name(fork, segno));
		pg_log_warning_detail("The standby will depend on its restore_command to catch up.");
		return;
	}
}

/* The new primary archives only what it writes itself, and this server will archive no more. */
void
WarnOfUnarchivedWal(const Directory *directory, const Fork *fork)
{
	const char *mode = NvwalConfigValue(&directory->config, "archive_mode");
	char *folder = PathIn(directory->wal_path, "archive_status");

	/* The drain leaves ".ready" files on a server that does not archive, too. */
	if (strcasestr(" on true yes 1 ", psprintf(" %s ", mode)) == NULL)
		return;
	for (SimpleStringListCell *name = NamesIn(folder).head; name; name = name->next)
	{
		char *segment = pnstrdup(name->val, XLOG_FNAME_LEN);
		TimeLineID timeline;
		XLogSegNo segno;

		if (!IsXLogFileName(segment) || strcmp(name->val + XLOG_FNAME_LEN, ".ready") != 0)
			continue;
		XLogFromFileName(segment, &timeline, &segno, fork->own->segment_size);
		if (segno >= first_lacking(fork))
			continue;
		pg_log_warning("segment \"%s\", and perhaps later ones, has not been archived", segment);
		pg_log_warning_hint("Archive the \".ready\" segments before the fork yourself, from "
							"either server's pg_wal; or take a new base backup.");
		return;
	}
}

static bool
save_segment(WalView *view, XLogSegNo segno, const char *path)
{
	/* The primary may have added to the segment since it was last in view. */
	view->segno = 0;
	if (!ViewSegment(view, segno))
		return false;
	PutFile(path, view->segment, view->segment_size);
	return true;
}

/* The ring must have been drained.  A link takes no room. */
bool
SaveOwnSegment(const Directory *directory, const Fork *fork, XLogSegNo segno, const char *path)
{
	char *name = SegmentOfHistory(&fork->own->history, segno, fork->own->segment_size);

	return link(PathIn(directory->wal_path, name), path) == 0 ||
		save_segment(fork->own, segno, path);
}

/* Put the segments below the slot's first into "folder", under the primary's names. */
void
SecureWalToCatchUp(const Directory *directory, const Fork *fork, XLogRecPtr slot_start,
				   const char *folder)
{
	XLogSegNo end = Max(slot_start / fork->own->segment_size, first_lacking(fork));

	for (XLogSegNo segno = first_replayed(fork); segno < end; segno++)
	{
		char *path = PathIn(folder, their_name(fork, segno));
		bool own = segno < first_lacking(fork);

		if (!own)
			pg_log_info("fetching segment %s (" UINT64_FORMAT " to go)", their_name(fork, segno),
						end - segno);
		if (!(own ? SaveOwnSegment(directory, fork, segno, path)
				  : save_segment(fork->theirs, segno, path)))
			do_without(directory, fork, segno);
	}
	SyncFolder(folder);
}

/*
 * For a server that needs no rewind.  It has no record of any timeline beyond its
 * own, but it would try to follow the newest that it has a history file of.
 */
void
AdoptPrimaryHistory(const Directory *directory, const Fork *fork)
{
	const History *theirs = &fork->theirs->history;

	for (SimpleStringListCell *name = NamesIn(directory->wal_path).head; name; name = name->next)
	{
		if ((IsTLHistoryFileName(name->val) || IsXLogFileName(name->val)) &&
			strtoul(pnstrdup(name->val, 8), NULL, 16) > NewestTimeline(&fork->own->history))
			RemovePath(PathIn(directory->wal_path, name->val));
	}
	SyncFolder(directory->wal_path);

	for (int i = fork->own->history.count; i < theirs->count; i++)
	{
		char *path = PathIn(XLOGDIR, HistoryFileName(theirs->entries[i].tli));
		char *text = PrimaryFileText(fork->theirs->primary, path);

		if (text != NULL)
			PutFile(PathIn(directory->path, path), text, strlen(text));
	}
}
