/*
 * drain_stopped.c
 *	  nvwalctl drain: move a stopped server's WAL from its ring into pg_wal.
 *
 * These are the first steps of a server's start, under the same rules, so they
 * too can be cut short at any point and run again.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog_internal.h"
#include "common/logging.h"
#include "core/ring/claim.h"
#include "core/ring/drain.h"
#include "core/ring/files.h"
#include "core/ring/health.h"
#include "core/ring/records.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"

/* NvwalSegments gives its callbacks no argument of ours. */
static const Directory *being_drained;

/*
 * Set a finished file's archive status as the server would have: a primary archives
 * its WAL, and a standby only if told to.  Without one, a segment would be archived
 * only when a checkpoint wanted to remove it, after later ones.  A server that does
 * not archive ignores ".ready", so in doubt that is the side that loses nothing.
 */
bool
SetArchiveStatus(const Directory *directory, const char *name, bool primary, NvwalError *err)
{
	bool wanted = primary || !directory->config_complete ||
		pg_strcasecmp(NvwalConfigValue(&directory->config, "archive_mode"), "always") == 0;
	char ready[MAXPGPATH];
	char done[MAXPGPATH];

	snprintf(ready, sizeof(ready), "%s/archive_status/%s.ready", directory->wal_path, name);
	snprintf(done, sizeof(done), "%s/archive_status/%s.done", directory->wal_path, name);
	return access(ready, F_OK) == 0 || access(done, F_OK) == 0 ||
		NvwalCreateFile(wanted ? ready : done, NULL, 0, err);
}

static void
segment_finished(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno, bool primary)
{
	char name[MAXFNAMELEN];
	NvwalError err;

	XLogFileName(name, timeline, segno, segments->segment_size);
	if (!SetArchiveStatus(being_drained, name, primary, &err))
		pg_log_warning("%s", err.message);
}

static void
act_as_server(const Directory *directory, NvwalSegments *segments)
{
	being_drained = directory;
	segments->finished = segment_finished;
	segments->was_removed = NvwalSegmentWasRemoved;
}

pg_noreturn static void
fail_to_drain(NvwalError *err)
{
	NvwalHint(err,
			  "Nothing is lost: the ring keeps what it could not drain.  Put this right, and "
			  "run the command again.");
	Fail(err);
}

static void
release(const Directory *directory, const NvwalRing *ring, NvwalSegments *segments)
{
	NvwalError err;

	act_as_server(directory, segments);
	if (!NvwalReleaseRing(ring, segments, &err))
		fail_to_drain(&err);
}

/*
 * Drain a ring with damaged WAL as far as the damage.  Its header keeps the true
 * end, so a start is still refused until the ring is given up.
 */
void
DrainIntactWal(const Directory *directory, const NvwalRing *ring, NvwalSegments segments,
			   XLogRecPtr intact_end)
{
	NvwalError err;

	act_as_server(directory, &segments);
	if (!NvwalRingCollect(ring, &err))
		fail_to_drain(&err);
	HideWalFrom(ring, intact_end);
	while (UndrainedBytes(ring) > 0)
	{
		if (!NvwalDrainStep(ring, &segments, &err))
			fail_to_drain(&err);
	}
}

static void
drain_ring(const Directory *directory, const NvwalRing *ring, NvwalSegments *segments, bool dry_run)
{
	XLogRecPtr from = NvwalRingDrained(ring);
	XLogRecPtr to = NvwalRingDurable(ring);

	if (NvwalShutdownsUnread(ring))
		pg_log_warning("could not read the unsafe shutdown count of ring \"%s\"",
					   ring->medium.path);
	if (!dry_run)
		release(directory, ring, segments);

	OutputRange(ring->medium.path, from, to);
	Say("%s " UINT64_FORMAT " bytes of WAL, from %X/%X to %X/%X, out of ring \"%s\" into \"%s\".",
		dry_run ? "Would drain" : "Drained", to - from, LSN_FORMAT_ARGS(from), LSN_FORMAT_ARGS(to),
		ring->medium.path, directory->wal_path);
}

/* Return only if the directory then needs no ring.  One that was drained stays locked. */
void
DrainDirectory(const Directory *directory, bool dry_run)
{
	NvwalRing *ring = NewRing();
	Judgement judgement;
	NvwalError err;

	OutputBool("dry_run", dry_run);
	OutputText("directory", directory->path);
	RequireStopped(directory);
	PrepareToWrite(directory);

	judgement = Judge(directory, ring, 0);
	if (judgement.refused && !judgement.self_contained)
		Fail(&judgement.refusal);
	if (judgement.says.needs_ring)
	{
		drain_ring(directory, ring, &judgement.segments, dry_run);
		return;
	}

	/* A marker that came with a backup or a rewind means nothing, and would stop pg_resetwal. */
	if (judgement.says.stale_marker && !dry_run && !NvwalMarkerRemove(directory->wal_path, &err))
		Fail(&err);
	OutputRange(NULL, InvalidXLogRecPtr, InvalidXLogRecPtr);
	Say("There is nothing to drain: \"%s\" needs no ring.", directory->path);
}

int
RunDrain(const Arguments *arguments)
{
	if (arguments->output != NULL)
		return RunRescue(arguments);
	DrainDirectory(OpenDirectory(arguments), arguments->dry_run);
	return NVWALCTL_OK;
}
