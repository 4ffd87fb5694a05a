/*
 * watch.c
 *	  Noticing that someone has deleted, truncated or overwritten the ring, or that
 *	  its memory has failed.
 *
 * A deleted ring stays mapped, and works, but would not outlast a crash; nor would
 * a failed one outlast a power cut.  The server then acknowledges only what it has
 * drained, as if it had no ring.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "core/server/connections.h"
#include "core/server/server.h"
#include "storage/lwlock.h"

static bool
is_deleted(void)
{
	const NvwalMedium *medium = &NvwalServerRing.medium;
	struct stat st;

	/* A device keeps its contents without its node. */
	if (medium->is_device)
		return false;
	return stat(medium->path, &st) == 0 ? !NvwalIsRingFile(&st) : errno == ENOENT;
}

/* To touch the part that has gone would raise SIGBUS.  Every drain asks, and fstat() costs more. */
static bool
is_truncated(void)
{
	const NvwalMedium *medium = &NvwalServerRing.medium;
	off_t size = medium->is_device ? -1 : lseek(medium->fd, 0, SEEK_END);

	return size >= 0 && size < medium->length;
}

static bool
has_marker(void)
{
	NvwalMarker marker;
	NvwalError ignored;
	bool found;

	NvwalMarkerRead(XLOGDIR, &marker, &found, &ignored);
	return found;
}

/* Never drain what is not our WAL.  The caller holds NvwalDrainLock. */
void
NvwalRequireIntactRing(void)
{
	const NvwalRing *ring = &NvwalServerRing;
	const NvwalHeader *header = NvwalRingHeader(ring);
	const char *change = NULL;

	if (is_truncated())
		change = "truncated";
	else if (header->magic != NVWAL_MAGIC ||
			 (NvwalRingTimeline(ring) != 0 && header->drained != NvwalRingDrained(ring)))
		change = "overwritten";
	if (change != NULL)
		ereport(PANIC, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("ring \"%s\" has been %s while in use", ring->medium.path, change));
}

/*
 * A failed ring keeps its marker, unlike a deleted one: it is still there after a
 * crash, and in use, and would be refused to a directory that did not need it.
 */
void
NvwalWatchPlatform(void)
{
	NvwalPlatform now;

	if (NvwalCtl->platform.persistence == NVWAL_PERSISTENCE_FAILED)
		return;
	now = NvwalMediumPlatform(&NvwalServerRing.medium);
	NvwalCtl->platform = now;
	if (now.persistence != NVWAL_PERSISTENCE_FAILED)
		return;
	pg_atomic_fetch_or_u32(&NvwalCtl->unsafe, NVWAL_RING_UNSAVED);
	NvwalRingHeader(&NvwalServerRing)->distrusted = true;
	ereport(WARNING,
			errmsg("ring \"%s\" would no longer survive a power cut: %s",
				   NvwalServerRing.medium.path, now.reason),
			errdetail("From now on, commits wait for pg_wal."), errhint("%s", now.remedy));
}

/*
 * For the drainer, about once a second.
 *
 * 1. Set the flag.  Writers look at it after they have raised durable.
 * 2. Drain whatever was made durable by writers that did not see it.
 * 3. Remove the marker, so that a crash needs no ring.  An RDMA sender
 *	  acknowledges without asking us, so its stream must have ended.
 */
void
NvwalWatchRing(void)
{
	NvwalError err;

	LWLockAcquire(NvwalDrainLock, LW_EXCLUSIVE);
	NvwalRequireIntactRing();
	LWLockRelease(NvwalDrainLock);

	NvwalWatchPlatform();
	if (!NvwalRingIsMissing() && is_deleted())
	{
		pg_atomic_fetch_or_u32(&NvwalCtl->unsafe, NVWAL_RING_MISSING);
		ereport(
			WARNING,
			errmsg("ring \"%s\" has been deleted or replaced", NvwalServerRing.medium.path),
			errdetail("Nothing is lost.  From now on, commits wait for pg_wal."),
			errhint(
				"Remove any file that is there now, and restart the server to make a new ring."));
	}
	if (!NvwalRingIsMissing() || NvwalConnectionGet(0).transport != NVWAL_TRANSPORT_TCP ||
		!has_marker())
		return;
	NvwalDrainWAL(PG_UINT64_MAX);
	if (!NvwalMarkerRemove(XLOGDIR, &err))
		NvwalThrow(&err);
}

/*
 * After a crash the postmaster still has the ring open.  That can save a deleted
 * one's WAL.  But if that is not needed, or the mapping is not safe to read, have
 * the claim look at the path afresh.
 */
void
NvwalCloseChangedRing(void)
{
	if (NvwalEnabled && (is_truncated() || (is_deleted() && !has_marker())))
		NvwalMediumClose(&NvwalServerRing.medium);
}
