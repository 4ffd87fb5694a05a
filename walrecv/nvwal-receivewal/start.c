/*
 * start.c
 *	  Where a connection's stream starts: after the folder's WAL, or else where
 *	  the slot or the server is.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "access/xlog_internal.h"
#include "common/logging.h"
#include "core/frontend/report.h"
#include "core/frontend/unpack.h"
#include "core/ring/files.h"
#include "streamutil.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

/* READ_REPLICATION_SLOT is this new. */
#define SLOT_POSITION_VERSION 150000

typedef struct Scan
{
	Segment newest;
	uint64 system_identifier;
} Scan;

/* Exit if one of the newest files is another cluster's.  A new segment is all zeros. */
static void
check_cluster(const Segment *segment, FileKind kind, const char *path, void *context)
{
	const Scan *scan = context;
	XLogLongPageHeaderData header = {0};
	NvwalUnpacked unpacked;
	NvwalError ignored;

	if (segment->timeline != scan->newest.timeline ||
		segment->start + segment->size < scan->newest.start)
		return;
	if (access(path, R_OK) != 0 && errno != ENOENT)
		pg_fatal("could not read file \"%s\": %m", path);
	(void) NvwalUnpackFile(path, (char *) &header, sizeof(header), &unpacked, &ignored);
	if (!IsValidWalSegSize(header.xlp_seg_size) ||
		(header.xlp_sysid == scan->system_identifier && header.xlp_seg_size == WalSegSz))
		return;
	pg_log_error("file \"%s\" holds another cluster's WAL", path);
	pg_log_error_detail("It has system identifier " UINT64_FORMAT " and segment size %u, but the "
						"server has " UINT64_FORMAT " and %d.",
						header.xlp_sysid, header.xlp_seg_size, scan->system_identifier, WalSegSz);
	pg_log_error_hint("Check the connection options.  Each cluster needs its own directory.");
	exit(1);
}

/* Start after the newest segment if it is whole, or else repeat it.  Returns where its WAL ends. */
static XLogRecPtr
scan_folder(StartPoint *start)
{
	Scan scan = {NewestSegment(WalSegSz), start->system_identifier};
	Contents contents;

	if (scan.newest.timeline == 0)
		return InvalidXLogRecPtr;
	VisitFiles(WalSegSz, check_cluster, &scan);
	contents = BestContents(&scan.newest);
	pg_free(contents.wal);
	start->timeline = scan.newest.timeline;
	start->position = scan.newest.start + (contents.whole ? WalSegSz : 0);
	start->folder_has_wal = true;
	return scan.newest.start + contents.sound;
}

/* An old release does not say.  The answer is as of the end of the last command. */
bool
MayBePrimary(PGconn *server)
{
	const char *in_recovery = PQparameterStatus(server, "in_hot_standby");

	return in_recovery == NULL || strcmp(in_recovery, "on") != 0;
}

/* Exit if a primary has less of its own timeline than the folder.  A standby may just lag. */
static void
check_not_behind(PGconn *server, XLogRecPtr server_position, XLogRecPtr folder_end)
{
	const char *in_recovery = PQparameterStatus(server, "in_hot_standby");

	if (in_recovery == NULL || strcmp(in_recovery, "off") != 0 || server_position >= folder_end)
		return;
	pg_log_error("the server's WAL ends at %X/%X, but directory \"%s\" has more",
				 LSN_FORMAT_ARGS(server_position), arguments.directory);
	pg_log_error_detail(LOST_WAL_DETAIL);
	pg_log_error_hint(LOST_WAL_HINT);
	exit(1);
}

/*
 * The server refuses to send a timeline from beyond the point where it left it,
 * as after a failover to a standby that had less WAL than the folder has.
 */
static void
skip_ended_timelines(char *history, TimeLineID newest, StartPoint *start)
{
	bool ended = false;
	char *line;

	while ((line = strsep(&history, "\n")) != NULL)
	{
		TimeLineID timeline;
		uint32 high;
		uint32 low;
		XLogRecPtr end;

		if (sscanf(line, "%u %X/%X", &timeline, &high, &low) != 3)
			continue;
		if (ended)
			start->timeline = timeline;
		end = (uint64) high << 32 | low;
		ended = timeline == start->timeline && end <= start->position;
		if (ended && end < start->position)
			pg_log_warning("the server left timeline %u at %X/%X, but the directory has more of it",
						   timeline, high, low);
		if (ended)
			start->position = end;
	}
	if (ended)
		start->timeline = newest;
}

/* receivelog.c fetches a history file that is missing, and trusts one that is there. */
static void
complete_history_file(TimeLineID timeline, const char *history)
{
	size_t length = strlen(history);
	char *found = pg_malloc(length + 1);
	char name[MAXFNAMELEN];
	char path[MAXPGPATH];
	NvwalError err;
	ssize_t got;

	TLHistoryFileName(name, timeline);
	snprintf(path, sizeof(path), "%s/%s", arguments.directory, name);
	got = NvwalReadFile(path, found, length + 1, 0, &err);
	if (got >= 0 && (got > length || memcmp(found, history, got) != 0))
		pg_log_warning("file \"%s\" differs from the server's", path);
	else if (got >= 0 && got < length)
	{
		pg_log_warning("file \"%s\" was truncated, and is restored from the server", path);
		if (!NvwalCreateFile(path, history, length, &err))
			NvwalFatal(&err);
	}
	pg_free(found);
}

static bool
follow_history(PGconn *server, TimeLineID newest, StartPoint *start)
{
	char *command = psprintf("TIMELINE_HISTORY %u", newest);
	PGresult *result = PQexec(server, command);
	bool ok = PQresultStatus(result) == PGRES_TUPLES_OK && PQntuples(result) == 1 &&
		PQnfields(result) == 2;

	if (ok)
	{
		complete_history_file(newest, PQgetvalue(result, 0, 1));
		skip_ended_timelines(PQgetvalue(result, 0, 1), newest, start);
	}
	else
		pg_log_error("could not send replication command \"%s\": %s", command,
					 PQerrorMessage(server));
	PQclear(result);
	pg_free(command);
	return ok;
}

/* Sets WalSegSz too.  Returns false, having said why, if another try may succeed. */
bool
FindStartPoint(PGconn *server, StartPoint *start)
{
	static bool mended;
	char *system_identifier;
	TimeLineID server_timeline;
	XLogRecPtr server_position;
	XLogRecPtr folder_end;

	if (!RetrieveWalSegSize(server) ||
		!RunIdentifySystem(server, &system_identifier, &server_timeline, &server_position, NULL))
		return false;
	*start = (StartPoint){.system_identifier = strtou64(system_identifier, NULL, 10)};
	pg_free(system_identifier);

	ExpectToRegain(server_position, MayBePrimary(server));
	folder_end = scan_folder(start);
	if (start->timeline == server_timeline)
		check_not_behind(server, server_position, folder_end);
	if (!mended)
		MendShortSegments(WalSegSz);
	mended = true;
	if (!start->folder_has_wal && arguments.slot != NULL &&
		PQserverVersion(server) >= SLOT_POSITION_VERSION &&
		!GetSlotInformation(server, arguments.slot, &start->position, &start->timeline))
		return false;
	if (XLogRecPtrIsInvalid(start->position))
	{
		start->position = server_position;
		start->timeline = server_timeline;
	}
	if (server_timeline > 1 && !follow_history(server, server_timeline, start))
		return false;
	start->position -= XLogSegmentOffset(start->position, WalSegSz);
	return true;
}
