/*
 * model.c
 *	  The WAL that there should be, and PostgreSQL's own dealings with its files.
 */
#include "postgres.h"

#include "tap-tests/powercut/ring/machine.h"
#include "tap-tests/powercut/ring/model.h"

#define FIRST_POSITION (5 * SEGMENT_SIZE)
#define INITDB_BYTES 1000

/* A prime number of words, so that no lap or segment repeats another. */
#define NOISE_SIZE (sizeof(uint64) * 32749)

Model model;
NvwalSegments pg_wal;

/* Twice over, so that any stretch of it is in one piece */
static char noise[2 * NOISE_SIZE];

static void
make_noise(void)
{
	pg_prng_state random;

	pg_prng_seed(&random, 0);
	for (size_t i = 0; i < NOISE_SIZE; i++)
		noise[i] = noise[NOISE_SIZE + i] = (char) pg_prng_uint64_range(&random, 1, 255);
}

/* A new cluster, on a machine that has just been reset. */
void
ResetModel(void)
{
	if (noise[0] == 0)
		make_noise();
	pg_wal = NvwalPlainSegments(WAL_DIRECTORY, SEGMENT_SIZE);
	model = (Model){
		.eras = {{.start = 0, .timeline = 1}},
		.neras = 1,
		.checkpoint = FIRST_POSITION,
		.acknowledged = FIRST_POSITION + INITDB_BYTES,
		.written = FIRST_POSITION + INITDB_BYTES,
		.shut_down = true,
	};
	InstallSegment(1, model.written);
}

static const Era *
era_at(XLogRecPtr position)
{
	const Era *era = &model.eras[model.neras - 1];

	while (era->start > position)
		era--;
	return era;
}

TimeLineID
TimelineAt(XLogRecPtr position)
{
	return era_at(position)->timeline;
}

/* The WAL at "start".  *length is cut down to what lies in one era and segment. */
static const char *
wal_at(XLogRecPtr start, size_t *length)
{
	const Era *era = era_at(start);

	*length = NvwalSpan(SEGMENT_SIZE, start, start + *length);
	if (era < &model.eras[model.neras - 1])
		*length = Min(*length, era[1].start - start);
	return noise + (start + era->salt) % NOISE_SIZE;
}

void
GenerateWAL(char *buffer, XLogRecPtr start, size_t length)
{
	model.written = Max(model.written, start + length);
	for (size_t done = 0, part; done < length; done += part)
	{
		const char *wal;

		part = length - done;
		wal = wal_at(start + done, &part);
		memcpy(buffer + done, wal, part);
	}
}

/* How many of the bytes at "start" a segment file has right, in whole words. */
static size_t
count_intact(XLogRecPtr start, const char *wal, size_t length)
{
	char path[MAXPGPATH];
	const File *file;
	const char *found;
	size_t intact = 0;

	NvwalSegmentPath(&pg_wal, TimelineAt(start), start / SEGMENT_SIZE, path);
	file = FindFile(path);
	if (file == NULL)
		return 0;
	if (file->length != SEGMENT_SIZE)
		Violation("segment \"%s\" has %zu bytes", path, file->length);

	found = file->cached + start % SEGMENT_SIZE;
	if (memcmp(found, wal, length) == 0)
		return length;
	while (memcmp(found + intact, wal + intact, sizeof(uint64)) == 0)
		intact += sizeof(uint64);
	return intact;
}

/*
 * Read the files as recovery does, and return where their WAL ends.  Clients
 * will see all that was replayed, so from now on that must survive too.
 */
XLogRecPtr
ReplayFiles(void)
{
	XLogRecPtr end = model.checkpoint;

	while (end < model.written)
	{
		size_t length = model.written - end;
		const char *wal = wal_at(end, &length);
		size_t intact = count_intact(end, wal, length);

		end += intact;
		if (intact < length)
			break;
	}
	if (end < model.acknowledged)
		Violation("WAL was acknowledged up to %X/%X, but ends at %X/%X",
				  LSN_FORMAT_ARGS(model.acknowledged), LSN_FORMAT_ARGS(end));
	return model.acknowledged = end;
}

/* Whatever was written beyond "start" is void, and other WAL follows. */
void
BeginEra(TimeLineID timeline, XLogRecPtr start)
{
	size_t salt = model.eras[model.neras - 1].salt + sizeof(uint64) * 1009;

	if (model.eras[model.neras - 1].start == start)
		model.neras--;
	if (model.neras == lengthof(model.eras))
		Violation("the model has run out of eras");
	model.eras[model.neras++] = (Era){start, timeline, salt};
	model.written = start;
	model.received = InvalidXLogRecPtr;
}

/* Durably make the segment that "end" is in, as initdb and promotion do. */
void
InstallSegment(TimeLineID timeline, XLogRecPtr end)
{
	char path[MAXPGPATH];
	File *file;

	NvwalSegmentPath(&pg_wal, timeline, end / SEGMENT_SIZE, path);
	file = CreateFile(path);
	SetLength(file, SEGMENT_SIZE);
	GenerateWAL(file->cached, end - end % SEGMENT_SIZE, end % SEGMENT_SIZE);
	SyncFile(file);
	SyncEntry(FindEntry(path));
}

/* Durably remove the segments before the checkpoint; one becomes a future one. */
void
RecycleSegments(void)
{
	char future[MAXPGPATH];

	NvwalSegmentPath(&pg_wal, TimelineAt(model.written), model.written / SEGMENT_SIZE + 1, future);
	for (Entry *entry = machine.entries; entry < machine.entries + MAX_FILES; entry++)
	{
		const char *base = entry->path + sizeof(WAL_DIRECTORY);
		TimeLineID timeline;
		XLogSegNo segno;

		if (entry->file == NO_FILE || strspn(base, "0123456789ABCDEF") != XLOG_FNAME_LEN)
			continue;
		XLogFromFileName(base, &timeline, &segno, SEGMENT_SIZE);
		if (segno >= model.checkpoint / SEGMENT_SIZE)
			continue;
		if (IsXLogFileName(base) && FindEntry(future) == NULL)
			strlcpy(entry->path, future, sizeof(entry->path));
		else
			entry->file = NO_FILE;
		SyncEntry(entry);
	}
}
