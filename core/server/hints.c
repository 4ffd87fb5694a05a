/*
 * hints.c
 *	  Hints that rest on commits which are only in the ring.
 *
 * A hint bit, or a dead mark in an index, leaves its page's LSN as it is.  So
 * nothing would keep it from reaching the disk before the commit that it rests
 * on reaches pg_wal.  For an asynchronous commit PostgreSQL withholds the hint
 * bit.  Doing that for every commit would make VACUUM skip what was just loaded,
 * and would not stop the dead marks, which follow from other pages.
 *
 * Instead each shared buffer has a second LSN, which the drain must pass before
 * the page is written.  Hints are set under a shared lock, so a write may be
 * under way.  Each side therefore announces itself before it looks at the other:
 *
 *	  hinter:  raise the LSN, then give up if BM_IO_IN_PROGRESS is set
 *	  writer:  set BM_IO_IN_PROGRESS, then read the LSN
 *
 * The LSN is never reset.  At worst, the buffer's next page waits for a drain.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "miscadmin.h"
#include "storage/buf_internals.h"
#include "storage/shmem.h"

static pg_atomic_uint64 *hint_lsns;

Size
NvwalHintsShmemSize(void)
{
	return nvwal_path[0] != '\0' ? mul_size(NBuffers, sizeof(pg_atomic_uint64)) : 0;
}

void
NvwalHintsShmemInit(void)
{
	bool found;

	if (nvwal_path[0] == '\0')
		return;
	hint_lsns = ShmemInitStruct("nvwal hint LSNs", NvwalHintsShmemSize(), &found);
	for (int i = 0; i < NBuffers; i++)
		pg_atomic_init_u64(&hint_lsns[i], InvalidXLogRecPtr);
}

static bool
hold_back_page(Buffer buffer, XLogRecPtr upto)
{
	/* This is a full barrier, even if it changes nothing. */
	pg_atomic_monotonic_advance_u64(&hint_lsns[buffer - 1], upto);
	return !(pg_atomic_read_u32(&GetBufferDescriptor(buffer - 1)->state) & BM_IO_IN_PROGRESS);
}

/*
 * May a tuple in this shared buffer be marked as committed, although the commit
 * is not in pg_wal?  A standby's hints wait for minRecoveryPoint, as in PostgreSQL.
 */
bool
NvwalMayHintCommit(Buffer buffer, XLogRecPtr commit)
{
	return NvwalEnabled && !RecoveryInProgress() && commit <= NvwalRingDurable(&NvwalServerRing) &&
		hold_back_page(buffer, commit);
}

/* May entries of this index page be marked as dead?  Any commit may have killed them. */
bool
NvwalMayHintDead(Buffer buffer)
{
	return !NvwalEnabled || BufferIsLocal(buffer) ||
		hold_back_page(buffer, NvwalRingDurable(&NvwalServerRing));
}

/* The caller has set BM_IO_IN_PROGRESS, and has since locked the buffer's header. */
void
NvwalBeforePageWrite(Buffer buffer)
{
	if (NvwalEnabled)
		NvwalDrainWAL(pg_atomic_read_u64(&hint_lsns[buffer - 1]));
}
