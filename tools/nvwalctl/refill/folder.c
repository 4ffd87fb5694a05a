/*
 * folder.c
 *	  A folder of segments as a source: a WAL receiver's, an archive, a pg_wal.
 *
 * If the folder has a marker or a note, its newest WAL is read from its ring, with no lock.
 */
#include "postgres.h"

#include <dirent.h>
#include <unistd.h>

#include "core/frontend/note.h"
#include "core/frontend/unpack.h"
#include "core/ring/health.h"
#include "core/ring/marker.h"
#include "core/ring/ownership.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/refill/source.h"

#define MAX_HISTORY_FILE ((size_t) 1024 * 1024)

/* The more complete kinds of file come first.  Recovery reads only the first. */
static const char *const suffixes[] = {
	"", ".gz", ".lz4", ".partial", ".partial.gz", ".partial.lz4", ".gz.partial", ".lz4.partial",
};

typedef struct Folder
{
	const char *path;
	size_t suffix_count;
	const NvwalRing *ring; /* or NULL */
} Folder;

/* What the names in a folder say */
typedef struct Listing
{
	TimeLineID segment_timeline; /* the highest; 0 if there is no segment */
	TimeLineID history_timeline;
	XLogSegNo next;			 /* the lowest segment after the one asked about */
	char nearest[MAXPGPATH]; /* the last file up to that one, or else the next */
} Listing;

static bool
has_known_suffix(const Folder *folder, const char *rest)
{
	for (size_t i = 0; i < folder->suffix_count; i++)
	{
		if (strcmp(rest, suffixes[i]) == 0)
			return true;
	}
	return false;
}

static Listing
list_folder(const Source *source, XLogSegNo around)
{
	const Folder *folder = source->private_data;
	Listing listing = {.next = NO_SEGMENT};
	XLogSegNo last = 0;
	DIR *stream = opendir(folder->path);
	const struct dirent *entry;
	NvwalError err;

	while (stream != NULL && (errno = 0, entry = readdir(stream)) != NULL)
	{
		const char *name = entry->d_name;
		size_t digits = strspn(name, "0123456789ABCDEF");
		TimeLineID timeline;
		XLogSegNo segno;

		if (digits == 8 && strncmp(name + digits, ".history", 8) == 0 &&
			has_known_suffix(folder, name + digits + 8))
			listing.history_timeline = Max(listing.history_timeline, strtoul(name, NULL, 16));
		if (digits != XLOG_FNAME_LEN || !has_known_suffix(folder, name + digits))
			continue;

		XLogFromFileName(name, &timeline, &segno, (int) SegmentSize(source));
		listing.segment_timeline = Max(listing.segment_timeline, timeline);
		if (segno <= around ? segno > last : last == 0 && segno < listing.next)
			snprintf(listing.nearest, sizeof(listing.nearest), "%s/%s", folder->path, name);
		if (segno <= around)
			last = Max(last, segno);
		else
			listing.next = Min(listing.next, segno);
	}
	if (stream == NULL || errno != 0)
	{
		NvwalFail(&err, NVWAL_ERROR_SYSTEM, "could not read directory \"%s\": %m", folder->path);
		Fail(&err);
	}
	closedir(stream);
	return listing;
}

/* Returns how many bytes there were, or -1 if there is no such file. */
static ssize_t
unpack_file(const char *path, char *buffer, size_t size)
{
	NvwalUnpacked unpacked;
	NvwalError err;

	if (NvwalUnpackFile(path, buffer, size, &unpacked, &err))
		return (ssize_t) unpacked.length;
	if (err.errnum == ENOENT)
		return -1;
	NvwalHint(&err, "Replace that file, or leave its folder out.");
	Fail(&err);
}

static ssize_t
read_any_suffix(const Folder *folder, const char *name, char *buffer, size_t size)
{
	ssize_t length = -1;

	for (size_t i = 0; length < 0 && i < folder->suffix_count; i++)
	{
		char path[MAXPGPATH];

		snprintf(path, sizeof(path), "%s/%s%s", folder->path, name, suffixes[i]);
		length = unpack_file(path, buffer, size);
	}
	return length;
}

/* Put the ring's part of a segment over the file's.  Returns the new length, or -1 for none. */
static ssize_t
overlay_ring(Source *source, TimeLineID timeline, XLogRecPtr start, ssize_t length)
{
	const NvwalRing *ring = ((Folder *) source->private_data)->ring;
	XLogRecPtr from;
	XLogRecPtr to;

	if (ring == NULL || NvwalRingTimeline(ring) != timeline)
		return length;
	from = Max(start, NvwalRingDrained(ring));
	to = Min(start + SegmentSize(source), NvwalRingDurable(ring));
	if (from >= to)
		return length;

	length = Max(length, 0);
	memset(source->bytes + length, 0, SegmentSize(source) - length);
	for (size_t span; from < to; from += span)
	{
		span = NvwalSpan(ring->capacity, from, to);
		memcpy(source->bytes + (from - start), NvwalRingAddress(ring, from), span);
	}
	return Max(length, (ssize_t) (to - start));
}

/* As recovery does, take the segment from the newest timeline that has it. */
static size_t
fetch(Source *source, XLogSegNo segno)
{
	const History *history = &source->history;
	XLogRecPtr start = segno * SegmentSize(source);

	for (int i = history->count - 1; i >= 0 && TimelineEnd(history, i) > start; i--)
	{
		TimeLineID timeline = history->entries[i].tli;
		char name[MAXFNAMELEN];
		ssize_t length;

		if (history->entries[i].begin / SegmentSize(source) > segno)
			continue;
		XLogFileName(name, timeline, segno, (int) SegmentSize(source));
		length = read_any_suffix(source->private_data, name, source->bytes, SegmentSize(source));
		length = overlay_ring(source, timeline, start, length);

		/* What follows a fork on the old timeline was abandoned. */
		if (length >= 0)
			return Min((uint64) length, TimelineEnd(history, i) - start);
	}
	return 0;
}

static XLogSegNo
next_segment(Source *source, XLogSegNo segno)
{
	const NvwalRing *ring = ((Folder *) source->private_data)->ring;
	XLogSegNo next = list_folder(source, segno).next;

	if (ring != NULL && (segno + 1) * SegmentSize(source) < NvwalRingDurable(ring))
		next = Min(next, Max(segno + 1, NvwalRingDrained(ring) / SegmentSize(source)));
	return next;
}

static char *
history_file(Source *source, TimeLineID timeline)
{
	char *text = palloc0(MAX_HISTORY_FILE + 1);
	char name[MAXFNAMELEN];

	TLHistoryFileName(name, timeline);
	if (read_any_suffix(source->private_data, name, text, MAX_HISTORY_FILE) >= 0)
		return repalloc(text, strlen(text) + 1);
	pfree(text);
	return NULL;
}

static Source *
new_folder(const char *path, size_t suffix_count, const ControlFileData *control)
{
	static const SourceMethods methods = {"folder", fetch, next_segment, history_file};
	Source *source = NewSource(&methods, control);
	Folder *folder = palloc0_object(Folder);
	const char *real = realpath(path, NULL);

	folder->path = path;
	folder->suffix_count = suffix_count;
	source->private_data = folder;
	source->label = path;
	source->identity = real != NULL ? real : path;
	return source;
}

static TimeLineID
ring_timeline(const Folder *folder)
{
	return folder->ring != NULL ? NvwalRingTimeline(folder->ring) : 0;
}

/* The ring at "path", if there is a sound one on this machine. */
static const NvwalRing *
peek_at_ring(const char *path)
{
	NvwalRing *ring = palloc0_object(NvwalRing);
	NvwalError ignored;
	bool found;

	ring->medium.fd = -1;
	ring->shared = aligned_alloc(PG_CACHE_LINE_SIZE, sizeof(NvwalShared));
	if (ring->shared == NULL)
		return NULL;
	return OpenRing(ring, path, NVWAL_OPEN_PEEK, &ignored) && ReadRing(ring, &found, &ignored) &&
			found && NvwalCheckShutdowns(ring, &ignored) &&
			NvwalCheckUndrainedBlocks(ring, &ignored)
		? ring
		: NULL;
}

static void
find_ring(Source *source)
{
	Folder *folder = source->private_data;
	NvwalMarker marker;
	NvwalError ignored;
	bool found;
	bool readable = NvwalMarkerRead(folder->path, &marker, &found, &ignored);
	bool marked = readable && found;
	NvwalNote note = NvwalReadNote(folder->path);
	bool memory = marked ? marker.memory : note.memory;
	const char *path = marked ? marker.ring_path : note.ring_path;
	const NvwalRing *ring = path != NULL ? peek_at_ring(path) : NULL;

	if (readable && path == NULL)
		return;
	source->custody = CUSTODY_SURE;
	if (ring != NULL &&
		(marked ? memcmp(ring->shared->state.token, marker.token, NVWAL_TOKEN_SIZE) == 0
				: NvwalSameDirectory(ring->shared->state.owner, folder->path)))
	{
		RequireSameCluster(source, ring->shared->state.system_identifier);
		folder->ring = ring;
		return;
	}

	/* Whatever has become of that ring, the files have all that was acknowledged from it. */
	if (memory && !(marked && marker.exposed) && !note.exposed)
		return;
	source->withholds_up_to = PG_UINT64_MAX;
	if (memory)
		source->doubt = "it acknowledged WAL from a memory ring, which has gone or is on another "
						"machine; if that has not rebooted, stop its owner there and run "
						"\"nvwal-receivewal --drain\" or \"nvwalctl drain\"";
	else
		source->doubt = "its newest WAL may be in a ring that cannot be read from here; on its own "
						"machine, stop its owner and run \"nvwal-receivewal --drain\" or "
						"\"nvwalctl drain\"";
}

/* Of a folder that has no marker.  A server's settings say whether it uses a ring. */
static Custody
custody_by_settings(const char *wal_path)
{
	char *data_directory = make_absolute_path(wal_path);
	NvwalSetup setup;

	get_parent_directory(data_directory);
	if (!NvwalSameDirectory(wal_path, psprintf("%s/" XLOGDIR, data_directory)) ||
		access(psprintf("%s/PG_VERSION", data_directory), F_OK) != 0)
		return CUSTODY_UNKNOWN;
	NvwalFindSetup(&setup, data_directory);
	if (!setup.complete)
		return CUSTODY_UNKNOWN;
	return NvwalSetupValue(&setup, "nvwal_path")[0] != '\0' ? CUSTODY_SURE : CUSTODY_DOUBTFUL;
}

/* Another cluster's segments may have no number in common with ours, and never be read. */
static void
check_sample(const Source *source, const char *path)
{
	XLogLongPageHeaderData header;

	if (unpack_file(path, (char *) &header, sizeof(header)) == sizeof(header) &&
		header.std.xlp_magic != 0)
		RequireSameCluster(source, header.xlp_sysid);
}

/* "path" may also be a data directory, whose pg_wal is then meant. */
Source *
OpenFolder(const char *path, const Source *own)
{
	char *wal_path = psprintf("%s/" XLOGDIR, path);
	Source *source =
		new_folder(access(wal_path, F_OK) == 0 ? wal_path : path, lengthof(suffixes), own->control);
	const Folder *folder = source->private_data;
	Listing listing;
	TimeLineID timeline;
	char *text;
	NvwalError err;

	/* The ring first: what is drained from it meanwhile is then in the files. */
	find_ring(source);
	if (source->custody == CUSTODY_UNKNOWN)
		source->custody = custody_by_settings(folder->path);
	source->has_forgotten = NvwalFolderHasForgotten(folder->path);
	listing = list_folder(source, own->control->checkPointCopy.redo / SegmentSize(own));
	timeline = Max(listing.segment_timeline, ring_timeline(folder));
	if (timeline == 0 && source->doubt == NULL)
	{
		NvwalFail(&err, NVWAL_ERROR_REFUSED, "\"%s\" holds no WAL segments", source->label);
		NvwalHint(&err, "Check the path, and that its file system is mounted.");
		Fail(&err);
	}
	if (listing.segment_timeline != 0)
		check_sample(source, listing.nearest);

	/* An archive learns of a promotion from the history file, before any segment. */
	timeline = Max(Max(timeline, listing.history_timeline), 1);
	text = history_file(source, timeline);
	source->history = HistoryUpTo(&own->history, timeline);
	if (text != NULL || source->history.count == 0)
		source->history = ParseHistory(text, timeline, source->label);
	return source;
}

/* The WAL that the directory's own recovery would find.  "ring" is NULL unless it is sound. */
Source *
OpenOwnWal(const char *wal_path, const ControlFileData *control, bool standby,
		   const NvwalRing *ring)
{
	Source *source = new_folder(wal_path, 1, control);
	Folder *folder = source->private_data;
	TimeLineID timeline = Max(control->checkPointCopy.ThisTimeLineID, control->minRecoveryPointTLI);

	/* A standby may have received a timeline that it has not begun to replay. */
	folder->ring = ring;
	if (standby)
	{
		TimeLineID in_files = list_folder(source, 0).segment_timeline;

		timeline = Max(timeline, Max(in_files, ring_timeline(folder)));
	}
	source->history = ParseHistory(history_file(source, timeline), timeline, wal_path);
	return source;
}

/* Forget the ring, which is about to be drained, and all that has been read. */
void
ReadFilesOnly(Source *own)
{
	((Folder *) own->private_data)->ring = NULL;
	own->segno = NO_SEGMENT;
	own->reader->readLen = 0; /* it may hold a page from before the files were written */
}
