/*
 * primary.c
 *	  Flushing WAL into the ring: the commit path.
 *
 * In direct mode the WAL buffers' pages lie in the ring, and a flush writes
 * back their cache lines.  xlog.c still tracks only the newest wal_buffers
 * pages, so neither its memory nor how far the WAL writer zeroes ahead depends
 * on the size of the ring.
 *
 * In staged mode the WAL buffers stay where they are, and a flush copies from
 * them.  This keeps slow stores out from under the WAL insertion locks.
 */
#include "postgres.h"

#include <linux/mman.h>
#include <sys/mman.h>

#include "access/xlog.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/pg_shmem.h"
#include "storage/spin.h"
#include "utils/wait_event.h"

/* An attempt takes the lock's cache line from its holder. */
#define SPINS_PER_ATTEMPT 8

/* Linux's default fault_around_bytes */
#define FAULT_AROUND ((uint64) 64 * 1024)

/* In direct mode, the buffer of the page that "position" is on. */
char *
NvwalPage(XLogRecPtr position)
{
	return NvwalRingAddress(&NvwalServerRing, position - position % XLOG_BLCKSZ);
}

/*
 * If setting up the buffer for a new page would overwrite undrained WAL, return
 * where that WAL ends; otherwise InvalidXLogRecPtr.
 */
XLogRecPtr
NvwalDisplacedBy(XLogRecPtr page)
{
	if (!NvwalDirect || page < NvwalRingLimit(&NvwalServerRing))
		return InvalidXLogRecPtr;
	return page + XLOG_BLCKSZ - NvwalServerRing.capacity;
}

/*
 * Copy [start, end) from the WAL buffers, in whole cache lines, because only
 * those can bypass the cache.  The extra bytes in front are rewritten with the
 * values that they have, and those behind lie beyond durable.
 */
static bool
copy_from_buffers(const char *buffers, XLogRecPtr start, XLogRecPtr end, NvwalError *err)
{
	uint64 buffers_size = (uint64) XLOGbuffers * XLOG_BLCKSZ;

	start -= start % NVWAL_CACHE_LINE;
	end = TYPEALIGN64(NVWAL_CACHE_LINE, end);
	while (start < end)
	{
		size_t span = NvwalSpan(buffers_size, start, end);

		if (!NvwalRingCopyIn(&NvwalServerRing, start, buffers + start % buffers_size, span, err))
			return false;
		start += span;
	}
	return true;
}

/* Make [start, end) durable.  "start" is a value that durable has had. */
static void
persist(const char *buffers, XLogRecPtr start, XLogRecPtr end)
{
	const NvwalRing *ring = &NvwalServerRing;
	instr_time io_start = pgstat_prepare_io_time(track_wal_io_timing);
	NvwalError err;

	/* The WAL must be durable before the position, and that before any acknowledgement. */
	pgstat_report_wait_start(WAIT_EVENT_NVWAL_RING_FLUSH);
	if (!(NvwalDirect ? NvwalRingFlushRange(ring, start, end, &err)
					  : copy_from_buffers(buffers, start, end, &err)) ||
		!NvwalRingAdvance(ring, end, &err))
		NvwalReport(PANIC, &err);
	pgstat_report_wait_end();
	pgstat_count_io_op_time(IOOBJECT_WAL, IOCONTEXT_NORMAL, IOOP_WRITE, io_start, 1, end - start);
}

/*
 * Take NvwalFlushLock, unless its holder makes that needless or we have to sleep.
 * It is held for far less time than a sleep and a wake-up take, so spin first.
 */
static bool
lock_for_flush(XLogRecPtr upto)
{
	for (int spins = 0; spins < NVWAL_SPINS; spins += SPINS_PER_ATTEMPT)
	{
		if (LWLockConditionalAcquire(NvwalFlushLock, LW_EXCLUSIVE))
			return true;
		for (int i = 0; i < SPINS_PER_ATTEMPT; i++)
			SPIN_DELAY();
		if (NvwalRingDurable(&NvwalServerRing) >= upto)
			return false;
	}
	return LWLockAcquireOrWait(NvwalFlushLock, LW_EXCLUSIVE);
}

/*
 * Make as much of the WAL below "upto" durable as the ring has room for, or
 * wait for whoever is doing the same.
 */
static void
flush_staged(const char *buffers, XLogRecPtr upto)
{
	XLogRecPtr start;
	XLogRecPtr limit;

	if (!lock_for_flush(upto))
		return;
	start = NvwalRingDurable(&NvwalServerRing);
	limit = NvwalRingLimit(&NvwalServerRing);
	if (start < Min(upto, limit))
		persist(buffers, start, Min(upto, limit));
	LWLockRelease(NvwalFlushLock);

	if (limit < upto)
		NvwalMakeRoom(Min(limit, upto - NvwalServerRing.capacity + XLOG_BLCKSZ));
}

/*
 * Where the kernel gave no huge pages, a process faults on its first store to each
 * 4kB of the WAL buffers.  A read maps 64kB at once, so read ahead as a
 * transaction commits.  A session that commits only once has no use for that.
 */
static void
map_buffers_ahead(const char *buffers, XLogRecPtr position)
{
	static XLogRecPtr last = InvalidXLogRecPtr;
	uint64 buffers_size = (uint64) XLOGbuffers * XLOG_BLCKSZ;

	if (!XLogRecPtrIsInvalid(last) && last / FAULT_AROUND != position / FAULT_AROUND)
		(void) *(const volatile char *) &buffers[(position + 2 * FAULT_AROUND) % buffers_size];
	last = position;
}

/*
 * Make the WAL below "upto" durable, and return the durable position.  All
 * insertions below it must have finished.  "buffers" is xlog.c's page array.
 */
XLogRecPtr
NvwalFlushWAL(XLogRecPtr upto, const char *buffers)
{
	XLogRecPtr before = NvwalRingDurable(&NvwalServerRing);
	XLogRecPtr durable = before;

	Assert(CritSectionCount > 0);
	while (durable < upto)
	{
		if (NvwalDirect)
			persist(buffers, durable, upto);
		else
			flush_staged(buffers, upto);
		durable = NvwalRingDurable(&NvwalServerRing);
	}
	if (!NvwalDirect)
		map_buffers_ahead(buffers, durable);
	NvwalDrainerNudge(before, durable);
	if (unlikely(NvwalRingIsUnsafe()))
		NvwalDrainWAL(durable);
	return durable;
}

/*
 * Huge pages for the WAL buffers of staged mode
 *
 * Each backend faults the buffers in for itself, under an insertion lock that
 * others' flushes wait for.  Beside an fsync nobody would notice.  The main
 * shared memory has huge pages only if the operator has reserved some, and is
 * not aligned for transparent ones, so the buffers get a mapping of their own.
 */

#define HUGE_PAGE (2 * NVWAL_MB)

static char *reserved = NULL;
static Size reserved_size;

/* Only in a process that will not touch the WAL buffers again */
void
NvwalUnmapBuffers(void)
{
	if (reserved != NULL)
		munmap(reserved, reserved_size);
	reserved = NULL;
}

static void
unmap_at_exit(int code, Datum arg)
{
	NvwalUnmapBuffers();
}

/* NULL, with errno set, if the kernel has no huge pages to give. */
static char *
map_huge_pages(Size size)
{
#ifdef MADV_COLLAPSE
	char *start;

	reserved_size = size + HUGE_PAGE;
	start = mmap(NULL, reserved_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (start == MAP_FAILED)
		return NULL;
	reserved = start;

	start = mmap((char *) TYPEALIGN(HUGE_PAGE, start), size, PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	if (start == MAP_FAILED)
		return NULL;

	/* The kernel collapses only what has been touched. */
	memset(start, 0, size);
	return madvise(start, size, MADV_COLLAPSE) == 0 ? start : NULL;
#else
	errno = ENOTSUP;
	return NULL;
#endif
}

/* Where the WAL buffers are to lie.  "usual" is their place in the main shared memory. */
char *
NvwalPlaceBuffers(char *usual, Size size)
{
	char *own;

	if (nvwal_path[0] == '\0' || nvwal_insert_mode != NVWAL_INSERT_STAGED ||
		huge_pages == HUGE_PAGES_OFF || huge_pages_status == HUGE_PAGES_ON)
		return usual;

	own = map_huge_pages(TYPEALIGN(HUGE_PAGE, size));
	if (own == NULL)
	{
		ereport(IsPostmasterEnvironment ? LOG : DEBUG1,
				errmsg("could not put the WAL buffers in transparent huge pages: %m"),
				errdetail("New sessions will write WAL a little more slowly."),
				errhint("Reserve huge pages for the server, or set \"huge_pages\" to \"off\"."));
		NvwalUnmapBuffers();
		return usual;
	}
	on_shmem_exit(unmap_at_exit, 0);
	return own;
}
