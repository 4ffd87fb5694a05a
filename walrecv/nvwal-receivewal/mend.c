/*
 * mend.c
 *	  Getting back WAL that the folder's files have lost.
 *
 * A slot keeps the whole segment in which the last acknowledged byte lies, and
 * nothing before it.  So the server may or may not have what is asked for here.
 */
#include "postgres_fe.h"

#include <sys/stat.h>

#include "common/logging.h"
#include "core/ring/files.h"
#include "core/ring/marker.h"
#include "streamutil.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

/* A standby that lacks the WAL waits for it, and says nothing. */
#define FETCH_TIMEOUT_USEC (60 * USECS_PER_SEC)

/* The type, two positions and a time */
#define WAL_MESSAGE_HEADER (1 + 3 * sizeof(int64))

static bool
receive_wal(PGconn *server, char *wal, size_t length)
{
	pg_usec_time_t deadline = PQgetCurrentTimeUSec() + FETCH_TIMEOUT_USEC;

	for (size_t done = 0; done < length;)
	{
		char *message;
		int got = PQgetCopyData(server, &message, true);

		if (got < 0 ||
			(got == 0 &&
			 (PQsocketPoll(PQsocket(server), true, false, deadline) <= 0 ||
			  !PQconsumeInput(server))))
			return false;
		if (got > (int) WAL_MESSAGE_HEADER && message[0] == 'w')
		{
			size_t piece = Min(got - WAL_MESSAGE_HEADER, length - done);

			memcpy(wal + done, message + WAL_MESSAGE_HEADER, piece);
			done += piece;
			deadline = PQgetCurrentTimeUSec() + FETCH_TIMEOUT_USEC;
		}
		PQfreemem(message);
	}
	return true;
}

/* Get a segment's first bytes, on a connection that uses no slot and acknowledges nothing. */
static bool
fetch(const Segment *segment, char *wal, size_t length)
{
	PGconn *server = GetConnection();
	char command[64];
	PGresult *result;
	bool ok;

	if (server == NULL)
		return false;
	snprintf(command, sizeof(command), "START_REPLICATION %X/%X TIMELINE %u",
			 LSN_FORMAT_ARGS(segment->start), segment->timeline);
	result = PQexec(server, command);
	ok = PQresultStatus(result) == PGRES_COPY_BOTH && receive_wal(server, wal, length);
	PQclear(result);
	PQfinish(server);
	return ok;
}

/* Drained WAL stays in the ring until the next lap, and every stream starts with a segment. */
static bool
copy_from_ring(const NvwalRing *ring, const Segment *segment, char *wal, size_t length)
{
	XLogRecPtr durable = NvwalRingDurable(ring);
	size_t first = NvwalSpan(ring->capacity, segment->start, segment->start + length);

	if (segment->start + length > durable || durable - segment->start > ring->capacity)
		return false;
	memcpy(wal, NvwalRingAddress(ring, segment->start), first);
	memcpy(wal + first, NvwalRingData(ring), length - first);
	return true;
}

/* Is this the segment's WAL, up to the seam? */
static bool
reaches(const Segment *segment, const char *wal, const NvwalSeam *seam)
{
	size_t length = seam->position - segment->start;

	return length == 0 ||
		(SoundLength(wal, length, segment->start) == length &&
		 seam->sample_start >= segment->start &&
		 seam->sample_start + seam->sample_length <= seam->position &&
		 NvwalChecksum(wal + (seam->sample_start - segment->start), seam->sample_length) ==
			 seam->sample_crc);
}

/* How far the files should go.  An earlier stream may have got further than the ring's. */
static const NvwalSeam *
end_of_files(const NvwalRing *ring, const Segment *segment)
{
	const NvwalSeam *earlier = &ring->shared->state.high_water;

	if (earlier->timeline == segment->timeline && earlier->position > NvwalRingDurable(ring) &&
		earlier->position <= segment->start + segment->size)
		return earlier;
	return &ring->shared->seam;
}

static bool
replace_start(const NvwalRing *ring, const Segment *segment, const NvwalSeam *seam, char *wal)
{
	size_t length = seam->position - segment->start;
	const char *source;
	char path[MAXPGPATH];

	memset(wal, 0, segment->size);
	if (copy_from_ring(ring, segment, wal, length) && reaches(segment, wal, seam))
		source = "ring";
	else if (arguments.action == ACTION_STREAM && fetch(segment, wal, length) &&
			 reaches(segment, wal, seam))
		source = "server";
	else
		return false;
	FindFile(segment, FILE_PARTIAL, path);
	pg_log_warning("file \"%s\" was moved or changed, and is restored from the %s", path, source);
	return true;
}

static bool
refuse_gap(const NvwalRing *ring, const Segment *segment, const char *remedy, NvwalError *err)
{
	char path[MAXPGPATH];

	FindFile(segment, FILE_FINISHED, path);
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" does not continue the WAL in \"%s\"",
			  ring->medium.path, arguments.directory);
	NvwalDetail(err,
				"WAL of segment %s is missing: its file was moved or changed, or the "
				"directory is an older snapshot.",
				last_dir_separator(path) + 1);
	return NvwalHint(err,
					 "Put the right files back%s.  Failing that, save the ring's WAL with "
					 "\"nvwalctl drain --nvwal-path=PATH -o OUTDIR\".  Only then remove "
					 "\"%s/%s\" and discard the ring with \"nvwalctl discard\".",
					 remedy, arguments.directory, NVWAL_MARKER_FILE);
}

/* An archiver takes finished segments away, but only a snapshot ends in an earlier partial one. */
static bool
check_no_gap(const NvwalRing *ring, const Segment *segment, NvwalError *err)
{
	Segment newest = NewestSegment(segment->size);
	Contents contents;

	if (newest.timeline != segment->timeline || newest.start >= segment->start)
		return true;
	contents = BestContents(&newest);
	pg_free(contents.wal);
	return contents.whole || refuse_gap(ring, &newest, "", err);
}

/* After a crash, open the segment in which the drain goes on, with all that was drained into it. */
bool
ResumeSegment(const NvwalRing *ring, NvwalError *err)
{
	size_t size = ring->shared->state.segment_size;
	XLogRecPtr drained = NvwalRingDrained(ring);
	Segment segment = {NvwalRingTimeline(ring), drained - drained % size, size};
	const NvwalSeam *seam = end_of_files(ring, &segment);
	Contents contents;

	if (segment.timeline == 0)
		return true;
	if (!check_no_gap(ring, &segment, err))
		return false;
	if (seam->position == segment.start)
		return true;

	contents = BestContents(&segment);
	if (!reaches(&segment, contents.wal, seam))
	{
		contents.sound = 0;
		if (!replace_start(ring, &segment, seam, contents.wal))
		{
			pg_free(contents.wal);
			return refuse_gap(ring, &segment,
							  ", or start without --drain while a server has that segment", err);
		}
	}
	contents.sound = Max(contents.sound, seam->position - segment.start);
	OpenPartial(&segment, contents);
	return true;
}

static void
mend_if_short(const Segment *segment, FileKind kind, const char *path, void *context)
{
	const Segment *newest = context;
	struct stat st;
	Contents old;
	char *wal;
	NvwalError err;

	/* The stream itself repeats the newest. */
	if (kind != FILE_FINISHED || stat(path, &st) != 0 || st.st_size >= segment->size ||
		(segment->timeline == newest->timeline && segment->start == newest->start))
		return;
	old = ReadContents(segment, kind);
	wal = pg_malloc(segment->size);
	if (!fetch(segment, wal, segment->size) || memcmp(wal, old.wal, st.st_size) != 0)
	{
		pg_log_warning("segment file \"%s\" has incorrect size %lld, and the server cannot "
					   "complete it",
					   path, (long long) st.st_size);
		pg_log_warning_hint("No restore gets past it.  Replace it, or take a new base backup.");
	}
	else if (NvwalCreateFile(path, wal, segment->size, &err))
		pg_log_warning("file \"%s\" was truncated, and is restored from the server", path);
	else
		pg_log_warning("%s", err.message);
	pg_free(wal);
	pg_free(old.wal);
}

/* Look at the sizes of finished segments.  To read them all would keep commits waiting. */
void
MendShortSegments(size_t segment_size)
{
	Segment newest = NewestSegment(segment_size);

	VisitFiles(segment_size, mend_if_short, &newest);
}
