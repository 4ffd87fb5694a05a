/*
 * start.c
 *	  Where a connection's stream starts: after the folder's WAL, or else where
 *	  the slot or the server is.
 */
#include "postgres_fe.h"

#include <dirent.h>
#include <sys/stat.h>

#include "access/xlog_internal.h"
#include "common/logging.h"
#include "core/ring/files.h"
#include "streamutil.h"
#include "walrecv/nvwal-receivewal/arguments.h"
#include "walrecv/nvwal-receivewal/folder.h"
#include "walrecv/nvwal-receivewal/start.h"

/* READ_REPLICATION_SLOT is this new. */
#define SLOT_POSITION_VERSION 150000

/* What follows a segment's name, or NULL if this is some other file. */
static const char *
segment_suffix(const char *name)
{
	static const char *const suffixes[] = {
		"", ".gz", ".lz4", PARTIAL_SUFFIX, ".gz" PARTIAL_SUFFIX, ".lz4" PARTIAL_SUFFIX,
	};

	if (strspn(name, "0123456789ABCDEF") != XLOG_FNAME_LEN)
		return NULL;
	for (size_t i = 0; i < lengthof(suffixes); i++)
	{
		if (strcmp(name + XLOG_FNAME_LEN, suffixes[i]) == 0)
			return suffixes[i];
	}
	return NULL;
}

/* Exit if an uncompressed segment is not this cluster's.  A new one is all zeros. */
static void
check_cluster(const char *path, uint64 system_identifier)
{
	XLogLongPageHeaderData header = {0};
	NvwalError err;

	if (NvwalReadFile(path, &header, sizeof(header), 0, &err) < 0)
		pg_fatal("%s", err.message);
	if (header.xlp_seg_size == 0 ||
		(header.xlp_sysid == system_identifier && header.xlp_seg_size == WalSegSz))
		return;
	pg_log_error("file \"%s\" holds another cluster's WAL", path);
	pg_log_error_detail("It has system identifier " UINT64_FORMAT " and segment size %u, but the "
						"server has " UINT64_FORMAT " and %d.",
						header.xlp_sysid, header.xlp_seg_size, system_identifier, WalSegSz);
	pg_log_error_hint("Check the connection options.  Each cluster needs its own directory.");
	exit(1);
}

static bool
has_full_size(const char *path)
{
	struct stat st;

	if (stat(path, &st) == 0 && st.st_size == WalSegSz)
		return true;
	pg_log_warning("file \"%s\" is not a whole segment", path);
	return false;
}

/* Move the start past this file, unless it is there already. */
static void
consider_file(const char *name, const char *suffix, StartPoint *start)
{
	bool finished = strstr(suffix, PARTIAL_SUFFIX) == NULL;
	char path[MAXPGPATH];
	TimeLineID timeline;
	XLogSegNo segno;

	XLogFromFileName(name, &timeline, &segno, WalSegSz);
	if (timeline < start->timeline ||
		(timeline == start->timeline && (segno + 1) * WalSegSz < start->position))
		return;

	snprintf(path, sizeof(path), "%s/%s", arguments.directory, name);
	if (suffix[0] == '\0' || strcmp(suffix, PARTIAL_SUFFIX) == 0)
		check_cluster(path, start->system_identifier);
	if (finished && (suffix[0] != '\0' || has_full_size(path)))
		segno++;
	if (timeline > start->timeline || segno * WalSegSz > start->position)
		start->position = segno * WalSegSz;
	start->timeline = timeline;
	start->folder_has_wal = true;
}

/* The newest timeline counts, even where an abandoned one went further. */
static void
scan_folder(StartPoint *start)
{
	DIR *folder = opendir(arguments.directory);
	struct dirent *entry;

	if (folder == NULL)
		pg_fatal("could not open directory \"%s\": %m", arguments.directory);
	while (errno = 0, (entry = readdir(folder)) != NULL)
	{
		const char *suffix = segment_suffix(entry->d_name);

		if (suffix != NULL)
			consider_file(entry->d_name, suffix, start);
	}
	if (errno != 0)
		pg_fatal("could not read directory \"%s\": %m", arguments.directory);
	closedir(folder);
}

/* Exit if a primary has less of its own timeline than the folder.  A standby may just lag. */
static void
check_not_behind(PGconn *server, XLogRecPtr server_position, const StartPoint *start)
{
	const char *in_recovery = PQparameterStatus(server, "in_hot_standby");
	NvwalSegments segments = FolderSegments(WalSegSz);

	if (in_recovery == NULL || strcmp(in_recovery, "off") != 0 ||
		(server_position >= start->position &&
		 !PartialGoesBeyond(&segments, start->timeline, server_position)))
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

static bool
follow_history(PGconn *server, TimeLineID newest, StartPoint *start)
{
	char *command = psprintf("TIMELINE_HISTORY %u", newest);
	PGresult *result = PQexec(server, command);
	bool ok = PQresultStatus(result) == PGRES_TUPLES_OK && PQntuples(result) == 1 &&
		PQnfields(result) == 2;

	if (ok)
		skip_ended_timelines(PQgetvalue(result, 0, 1), newest, start);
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
	char *system_identifier;
	TimeLineID server_timeline;
	XLogRecPtr server_position;

	if (!RetrieveWalSegSize(server) ||
		!RunIdentifySystem(server, &system_identifier, &server_timeline, &server_position, NULL))
		return false;
	*start = (StartPoint){.system_identifier = strtou64(system_identifier, NULL, 10)};
	pg_free(system_identifier);

	scan_folder(start);
	if (start->timeline == server_timeline)
		check_not_behind(server, server_position, start);
	if (!start->folder_has_wal && arguments.slot != NULL &&
		PQserverVersion(server) >= SLOT_POSITION_VERSION &&
		!GetSlotInformation(server, arguments.slot, &start->position, &start->timeline))
		return false;
	if (XLogRecPtrIsInvalid(start->position))
	{
		start->position = server_position;
		start->timeline = server_timeline;
	}
	if (start->timeline < server_timeline && !follow_history(server, server_timeline, start))
		return false;
	start->position -= XLogSegmentOffset(start->position, WalSegSz);
	return true;
}
