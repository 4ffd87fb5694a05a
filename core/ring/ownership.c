/*
 * ownership.c
 *	  Gathering the facts about a directory and a ring, for rules.c to judge.
 *
 * Nothing here writes, but to create an empty file where a caller allows it.
 */
#include "postgres.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "common/hashfn.h"
#include "core/ring/config.h"
#include "core/ring/files.h"
#include "core/ring/header.h"
#include "core/ring/health.h"
#include "core/ring/ownership.h"

#define FACT(name, holds) ((holds) ? NVWAL_FACT_##name : 0)

/* This tells files apart too. */
bool
NvwalSameDirectory(const char *a, const char *b)
{
	struct stat first;
	struct stat second;

	return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
		first.st_ino == second.st_ino;
}

static bool
lies_inside(const NvwalRing *ring, const char *data_directory)
{
	char real_ring[PATH_MAX];
	char real_directory[PATH_MAX];

	return realpath(ring->medium.path, real_ring) != NULL &&
		realpath(data_directory, real_directory) != NULL &&
		path_is_prefix_of_path(real_directory, real_ring);
}

/* Is the ring that of some other directory, which still exists? */
bool
NvwalOwnedElsewhere(const NvwalRing *ring, const char *data_directory)
{
	const char *owner = ring->shared->state.owner;
	struct stat st;

	/* One that we may not look at is not gone. */
	return !lies_inside(ring, data_directory) &&
		(stat(owner, &st) == 0 || (errno != ENOENT && errno != ENOTDIR)) &&
		!NvwalSameDirectory(owner, data_directory);
}

/* What the header of a loaded ring shows. */
static NvwalFacts
header_facts(const NvwalRing *ring, const NvwalClaim *claim)
{
	const NvwalState *state = &ring->shared->state;
	const char *directory = claim->data_directory;

	/* We drain before a checkpoint reaches pg_control, so only an older copy ends before it. */
	bool outdated = claim->control != NULL && state->timeline != 0 &&
		NvwalRingDurable(ring) < claim->control->checkPointCopy.redo;

	return FACT(IN_USE, state->flags & NVWAL_IN_USE) |
		FACT(UNDRAINED, NvwalRingDrained(ring) < NvwalRingDurable(ring)) |
		FACT(OTHER_CLUSTER,
			 claim->system_identifier != 0 &&
				 claim->system_identifier != state->system_identifier) |
		FACT(OURS, NvwalSameDirectory(state->owner, directory)) |
		FACT(INSIDE, lies_inside(ring, directory)) |
		FACT(COPIED, memcmp(&state->file, &ring->medium.id, sizeof(NvwalFileId)) != 0) |
		FACT(OUTDATED, outdated) | FACT(OWNER_EXISTS, NvwalOwnedElsewhere(ring, directory));
}

/* Is the marker's ring at "path", in use by this directory, and not one that it could replace? */
static bool
ring_waits_at(const char *path, const NvwalClaim *claim)
{
	NvwalShared shared;
	NvwalRing ring = {.shared = &shared};
	NvwalFacts facts;

	if (path == NULL || !NvwalPeekRingAt(&ring, path, &claim->says.marker))
		return false;
	facts = header_facts(&ring, claim) | (claim->facts & NVWAL_FACT_NEW_LABEL);
	return (facts & NVWAL_FACT_IN_USE) && (facts & (NVWAL_FACT_OURS | NVWAL_FACT_INSIDE)) &&
		NvwalDecide(facts) != NVWAL_GO_FORMAT;
}

static bool
memory_is_gone(const NvwalClaim *claim)
{
	const NvwalMarker *marker = &claim->says.marker;
	NvwalShared shared;
	NvwalRing ring = {.shared = &shared};

	return marker->memory && !claim->still_open && NvwalNothingAt(marker->ring_path) &&
		(claim->ring_path == NULL || !NvwalPeekRingAt(&ring, claim->ring_path, marker));
}

/* After an ordinary crash on persistent memory, no ring is opened for this. */
static void
look_for_marked_ring(NvwalClaim *claim)
{
	const char *marked = claim->says.marker.ring_path;
	bool in_doubt = claim->facts & (NVWAL_FACT_NEW_LABEL | NVWAL_FACT_SHUT_DOWN);

	if (claim->ring_path == NULL || !NvwalSameDirectory(claim->ring_path, marked))
		claim->says.ring_elsewhere = ring_waits_at(marked, claim);
	claim->facts |=
		FACT(RING_WAITS,
			 claim->says.ring_elsewhere || (in_doubt && ring_waits_at(claim->ring_path, claim))) |
		FACT(MEMORY_GONE, memory_is_gone(claim)) | FACT(EXPOSED, claim->says.marker.exposed);
}

static bool
has_file(const NvwalClaim *claim, const char *name)
{
	char path[MAXPGPATH];

	snprintf(path, sizeof(path), "%s/%s", claim->data_directory, name);
	return access(path, F_OK) == 0;
}

static bool
hash_backup_label(const char *data_directory, uint64 *hash, NvwalError *err)
{
	char path[MAXPGPATH];
	unsigned char text[4 * MAXPGPATH];
	ssize_t length;

	snprintf(path, sizeof(path), "%s/%s", data_directory, BACKUP_LABEL_FILE);
	length = NvwalReadFile(path, text, sizeof(text), 0, err);
	*hash = length < 0 ? 0 : hash_bytes_extended(text, (int) length, 0) | 1;
	return length >= 0 || err->errnum == ENOENT;
}

/* The facts that a data directory has, and a folder of segments has not. */
static bool
examine_data_directory(NvwalClaim *claim, NvwalError *err)
{
	DBState state = claim->control->state;
	int contents = pg_check_dir(claim->segments->directory);

	if (contents < 0)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not open directory \"%s\": %m",
						 claim->segments->directory);

	/* 1 to 3 are empty but for dot files and "lost+found". */
	claim->facts |= FACT(WAL_MISSING, contents == 0) | FACT(WAL_EMPTY, contents < 4) |
		FACT(FETCHES_WAL,
			 has_file(claim, STANDBY_SIGNAL_FILE) || has_file(claim, RECOVERY_SIGNAL_FILE)) |
		FACT(MUST_NOT_LEAD, !NvwalMayLead(claim->segments->directory)) |
		FACT(SHUT_DOWN, state == DB_SHUTDOWNED || state == DB_SHUTDOWNED_IN_RECOVERY);
	return hash_backup_label(claim->data_directory, &claim->says.backup_label, err);
}

/* Fill in claim->says.  Returns false if the directory cannot go on, whatever the ring. */
bool
NvwalExamineDirectory(NvwalClaim *claim, NvwalError *err)
{
	NvwalDirectory *says = &claim->says;
	NvwalVerdict verdict;
	bool found;
	bool readable;

	if (claim->control != NULL && !examine_data_directory(claim, err))
		return false;
	readable = NvwalMarkerRead(claim->segments->directory, &says->marker, &found, err);
	if (!readable && err->kind != NVWAL_ERROR_DAMAGED)
		return false;

	says->restored = says->backup_label != 0 &&
		!(found && readable && says->marker.backup_label == says->backup_label);
	claim->facts |= FACT(MARKED, found && readable) | FACT(MARKER_DAMAGED, !readable) |
		FACT(NEW_LABEL, says->restored) |
		FACT(FOLLOWS, claim->control == NULL || has_file(claim, STANDBY_SIGNAL_FILE));
	if (claim->facts & NVWAL_FACT_MARKED)
		look_for_marked_ring(claim);
	says->needs_ring = NvwalNeedsRing(claim->facts);
	says->memory_gone = NvwalMarkerCounts(claim->facts) && (claim->facts & NVWAL_FACT_MEMORY_GONE);
	says->forgets = says->memory_gone && says->marker.exposed && !says->needs_ring;
	says->stale_marker = found && !says->needs_ring;
	claim->facts |= FACT(NEEDS_RING, says->needs_ring);

	verdict = NvwalDecide(claim->facts);
	return !NvwalIsRefusal(verdict) || NvwalWordRefusal(verdict, NULL, claim, err);
}

/*
 * Do the files lack the WAL that was last drained into them?  "control" may be NULL.
 *
 * Copies carry the token too, so it cannot show that a directory and its ring
 * are of the same moment.  Draining a newer ring would leave a gap, and draining
 * an older one would pad over WAL.
 */
static bool
files_are_behind(const NvwalRing *ring, const NvwalSegments *segments,
				 const ControlFileData *control)
{
	const NvwalState *state = &ring->shared->state;
	const NvwalSeam *seam = &ring->shared->seam;
	NvwalSegments files = *segments;

	/*
	 * An empty ring still knows how far a primary got, and so exposes a snapshot
	 * of it.  A standby's files may rightly have changed since it left the stream,
	 * and its minimum recovery point keeps a snapshot from doing harm.
	 *
	 * A stream starts at a segment's first byte, where there is nothing to sample.
	 */
	if (state->timeline == 0)
		seam = &state->primary_end;
	else if (seam->sample_length == 0 && state->high_water.timeline == state->timeline)
		seam = &state->high_water;

	/* A folder learns its segment size from the ring.  A checkpoint may have removed the file. */
	files.segment_size = (int) state->segment_size;
	if (control != NULL &&
		seam->sample_start / files.segment_size < control->checkPointCopy.redo / files.segment_size)
		return false;
	return !NvwalSegmentsHold(&files, seam);
}

static bool
read_wal(const NvwalSegments *segments, TimeLineID timeline, XLogRecPtr position, void *buffer,
		 size_t length)
{
	char path[MAXPGPATH];
	NvwalError ignored;

	NvwalSegmentPath(segments, timeline, position / segments->segment_size, path);
	return NvwalReadFile(path, buffer, length,
						 (off_t) XLogSegmentOffset(position, segments->segment_size),
						 &ignored) == length;
}

/* A recycled file's pages have other addresses, or are of an abandoned timeline. */
static bool
page_was_written(const NvwalSegments *segments, TimeLineID timeline, XLogRecPtr address)
{
	XLogPageHeaderData page;

	return read_wal(segments, timeline, address, &page, sizeof(page)) &&
		page.xlp_magic == XLOG_PAGE_MAGIC && page.xlp_tli == timeline &&
		page.xlp_pageaddr == address;
}

/* Does WAL go on in the files where a primary's ring ends?  A page or a record starts there. */
static bool
wal_goes_on(const NvwalRing *ring, const NvwalSegments *segments, XLogRecPtr redo)
{
	TimeLineID timeline = ring->shared->state.timeline;
	XLogRecPtr end = NvwalRingDurable(ring);
	XLogRecPtr page = end - end % XLOG_BLCKSZ;
	XLogRecPtr next_page = TYPEALIGN64(XLOG_BLCKSZ, end);
	size_t through_link = offsetof(XLogRecord, xl_prev) + sizeof(XLogRecPtr);
	XLogRecord record;

	if (next_page - end < through_link)
		return page_was_written(segments, timeline, next_page);

	/* A timeline's first page keeps its parent's header, but then begins below drained. */
	if (page >= NvwalRingDrained(ring) && !page_was_written(segments, timeline, page))
		return false;

	/*
	 * A crash may have come between a drain's write and its padding.  The recycled
	 * records that are then left point back to before the last checkpoint began.
	 */
	return read_wal(segments, timeline, end, &record, through_link) &&
		record.xl_tot_len >= SizeOfXLogRecord && record.xl_prev >= redo && record.xl_prev < end;
}

/* Has the directory gone further than the ring knows of? */
static bool
files_are_ahead(const NvwalRing *ring, const NvwalSegments *segments,
				const ControlFileData *control)
{
	const NvwalState *state = &ring->shared->state;
	XLogRecPtr drained = NvwalRingDrained(ring);
	XLogRecPtr durable = NvwalRingDurable(ring);

	/* A server changes timelines only after it has drained the ring. */
	if (control->checkPointCopy.ThisTimeLineID > state->timeline && drained < durable)
		return true;

	/* A standby rightly has files beyond its ring, and pads nothing. */
	if (!(state->flags & NVWAL_PRIMARY))
		return false;

	/* We drain before each checkpoint reaches pg_control. */
	if (control->checkPoint >= drained)
		return true;

	/* The server of a ring that we only peek at may have written that WAL just now. */
	return wal_goes_on(ring, segments, control->checkPointCopy.redo) &&
		__atomic_load_n(&NvwalRingHeader(ring)->durable, __ATOMIC_ACQUIRE) == durable;
}

/* In this order, since to read a bad block raises SIGBUS. */
static bool
is_sound(const NvwalRing *ring, NvwalClaim *claim, NvwalError *err)
{
	return NvwalCheckShutdowns(ring, err) && NvwalCheckUndrainedBlocks(ring, err) &&
		(claim->check_wal == NULL ||
		 claim->check_wal(ring, claim->segments, &claim->intact_end, err));
}

/* How a loaded ring stands with a directory that needs one. */
static NvwalFacts
resumption_facts(const NvwalRing *ring, NvwalClaim *claim, NvwalError *err)
{
	const NvwalState *state = &ring->shared->state;

	if (memcmp(state->token, claim->says.marker.token, NVWAL_TOKEN_SIZE) != 0 ||
		(claim->control != NULL && state->segment_size != claim->control->xlog_seg_size))
		return NVWAL_FACT_OTHER_TOKEN;
	return FACT(DIRECTORY_BEHIND, files_are_behind(ring, claim->segments, claim->control)) |
		FACT(DIRECTORY_AHEAD,
			 claim->control != NULL && files_are_ahead(ring, claim->segments, claim->control)) |
		FACT(UNSOUND, !is_sound(ring, claim, err));
}

/* Open and load the ring.  Where a fact comes from a failure, "err" is left with its cause. */
static NvwalFacts
ring_facts(NvwalRing *ring, NvwalClaim *claim, int open_flags, NvwalError *err)
{
	NvwalFacts facts;
	bool found;

	if (claim->ring_path == NULL)
		return NVWAL_FACT_NO_PATH;

	/* A program that claims its ring a second time still has it open and locked. */
	if (ring->medium.base == NULL &&
		!NvwalMediumOpen(&ring->medium, claim->ring_path, open_flags, err))
	{
		if (err->errnum == ENOENT && !(open_flags & NVWAL_OPEN_CREATE))
			return NVWAL_FACT_BLANK;
		return err->errnum == EWOULDBLOCK ? NVWAL_FACT_HELD : NVWAL_FACT_UNUSABLE;
	}
	if (!NvwalRingLoad(ring, &found, err))
	{
		if (err->errnum == EWOULDBLOCK)
			return NVWAL_FACT_HELD;
		return !found ? NVWAL_FACT_UNUSABLE
					  : NVWAL_FACT_UNREADABLE | FACT(DAMAGED, err->kind == NVWAL_ERROR_DAMAGED) |
				FACT(INSIDE, lies_inside(ring, claim->data_directory));
	}
	if (!found)
		return NVWAL_FACT_BLANK;

	facts = header_facts(ring, claim);
	if (claim->says.needs_ring)
		return facts | resumption_facts(ring, claim, err);
	return facts |
		FACT(OWNER_NAMES_IT,
			 (facts & NVWAL_FACT_OWNER_EXISTS) &&
				 NvwalNamesRing(ring->shared->state.owner, ring->medium.path));
}

/*
 * May the directory have the ring, and how?  "err" words a refusal.  Either way
 * the medium stays open if it could be opened, with "open_flags"; but no file is
 * created for a directory that needs its old ring.
 */
NvwalVerdict
NvwalJudgeRing(NvwalRing *ring, NvwalClaim *claim, int open_flags, NvwalError *err)
{
	NvwalVerdict verdict;

	if (claim->says.needs_ring)
		open_flags &= ~NVWAL_OPEN_CREATE;
	if (claim->emulate)
		open_flags |= NVWAL_OPEN_EMULATE;
	if (claim->memory)
		open_flags |= NVWAL_OPEN_MEMORY;
	claim->facts |= ring_facts(ring, claim, open_flags, err);

	verdict = NvwalDecide(claim->facts);
	if (claim->capacity == 0)
		claim->capacity =
			verdict == NVWAL_GO_REUSE ? ring->capacity : NVWAL_DEFAULT_SIZE_MB * NVWAL_MB;
	if (NvwalIsRefusal(verdict))
		NvwalWordRefusal(verdict, ring, claim, err);

	/* A ring that has WAL to give is drained first, whatever the rest of it is like. */
	else if ((verdict == NVWAL_GO_REUSE || verdict == NVWAL_GO_FORMAT) &&
			 !NvwalCheckFreeBlocks(&ring->medium, claim->capacity, err))
		return NVWAL_REFUSE_UNUSABLE;
	return verdict;
}
