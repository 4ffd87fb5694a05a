/*
 * health.c
 *	  Unsafe shutdowns and bad blocks.
 *
 * A flush reaches the memory controller, and the platform promises to do the
 * rest when power fails.  A module counts the times that it did not.  And a load
 * from a bad block raises SIGBUS, which would recur at every start.
 */
#include "postgres.h"

#include "core/ring/health.h"
#include "core/ring/persist.h"

/* As far as WAL buffers of any usual size reach beyond durable */
#define LOOK_AHEAD (64 * NVWAL_MB)

static bool
has_hardware(const NvwalMedium *medium)
{
	return medium->platform.has_region ||
		(medium->kind != NVWAL_MEDIUM_EMULATED && medium->kind != NVWAL_MEDIUM_MEMORY);
}

NvwalShutdowns
NvwalCountShutdowns(const NvwalMedium *medium)
{
	return has_hardware(medium) ? NvwalPmem.count_shutdowns(medium->fd) : (NvwalShutdowns){0};
}

/* Did the device have a count when the ring was claimed, and not now? */
bool
NvwalShutdownsUnread(const NvwalRing *ring)
{
	return ring->shared->state.shutdowns.device != 0 &&
		NvwalCountShutdowns(&ring->medium).device == 0;
}

/* Has the platform kept all that was flushed since the ring was claimed? */
bool
NvwalCheckShutdowns(const NvwalRing *ring, NvwalError *err)
{
	const NvwalShutdowns *then = &ring->shared->state.shutdowns;
	NvwalShutdowns now = NvwalCountShutdowns(&ring->medium);

	/* Another device's count means nothing: the ring has been copied to it. */
	if ((now.device != then->device || now.count == then->count) &&
		!NvwalMediumPlatform(&ring->medium).lost_flushes)
		return true;

	NvwalFail(err, NVWAL_ERROR_DAMAGED, "persistent memory of ring \"%s\" had an unsafe shutdown",
			  ring->medium.path);
	NvwalDetail(err,
				"The platform did not finish saving it when power failed.  The newest commits may "
				"be missing, even acknowledged ones.");
	return NvwalHint(err, NVWAL_LOSS_HINT);
}

static bool
has_bad_block(const NvwalMedium *medium, size_t offset, size_t length, bool about_to_load)
{
	return length > 0 && has_hardware(medium) &&
		NvwalPmem.has_bad_block(medium->fd, offset, length, about_to_load);
}

static const char *
repair(const NvwalMedium *medium)
{
	return medium->is_device ? "run \"ndctl clear-errors\" and \"daxio -z -o\" on the device"
							 : "remove the file";
}

static bool
check_header(const NvwalMedium *medium, size_t offset, size_t length, NvwalError *err)
{
	if (!has_bad_block(medium, offset, length, true))
		return true;
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" has a bad block in its header", medium->path);
	NvwalDetail(err, "Any commits that were only in the ring are lost.");
	return NvwalHint(err, NVWAL_LOSS_HINT "  Afterwards, to use the medium again, %s.",
					 repair(medium));
}

bool
NvwalCheckHeaderBlocks(const NvwalMedium *medium, NvwalError *err)
{
	return check_header(medium, 0, Min(medium->length, sizeof(NvwalHeader)), err);
}

bool
NvwalCheckRecordBlocks(const NvwalRing *ring, NvwalError *err)
{
	return check_header(&ring->medium, NVWAL_HEADER_SIZE - NVWAL_RECORD_PAGE, NVWAL_RECORD_PAGE,
						err);
}

static bool
range_has_bad_block(const NvwalRing *ring, XLogRecPtr start, XLogRecPtr end)
{
	size_t first = NvwalSpan(ring->capacity, start, end);

	return has_bad_block(&ring->medium, NVWAL_HEADER_SIZE + start % ring->capacity, first, true) ||
		has_bad_block(&ring->medium, NVWAL_HEADER_SIZE, end - start - first, true);
}

bool
NvwalCheckUndrainedBlocks(const NvwalRing *ring, NvwalError *err)
{
	XLogRecPtr start = NvwalRingDrained(ring);
	XLogRecPtr end = NvwalRingDurable(ring);

	if (!range_has_bad_block(ring, start, end))
		return true;
	NvwalFail(err, NVWAL_ERROR_DAMAGED, "ring \"%s\" has a bad block in undrained WAL",
			  ring->medium.path);
	NvwalDetail(err, "Commits between %X/%X and %X/%X may be lost.", LSN_FORMAT_ARGS(start),
				LSN_FORMAT_ARGS(end));
	return NvwalHint(err, NVWAL_LOSS_HINT);
}

static bool
bad_free_block(const NvwalMedium *medium, NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" has a bad block", medium->path);
	NvwalDetail(err, "Nothing is lost by replacing it: it holds no undrained WAL.");
	return NvwalHint(err, "Choose another path, or %s.", repair(medium));
}

/* May a medium that holds no WAL be used for a ring of this capacity? */
bool
NvwalCheckFreeBlocks(const NvwalMedium *medium, uint64 capacity, NvwalError *err)
{
	return !has_bad_block(medium, 0, Min(medium->length, NVWAL_HEADER_SIZE + capacity), false) ||
		bad_free_block(medium, err);
}

/*
 * Check a ring that has just been drained after a crash.  If a bad block caused
 * the crash, it lies where new WAL was going, and would cause the next one too.
 */
bool
NvwalCheckNextBlocks(const NvwalRing *ring, NvwalError *err)
{
	XLogRecPtr start = NvwalRingDurable(ring);

	return !range_has_bad_block(ring, start, start + Min(ring->capacity, LOOK_AHEAD)) ||
		bad_free_block(&ring->medium, err);
}
