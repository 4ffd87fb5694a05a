/*
 * interlocks.c
 *	  Holding back the writes that PostgreSQL makes without an XLogFlush().
 *
 * Nothing in the data directory may be ahead of pg_wal, or it would not be sound
 * without its ring.  XLogFlush() sees to that, except for hints and for replay.
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/multixact.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "miscadmin.h"
#include "storage/buf_internals.h"
#include "storage/shmem.h"

/*
 * Hints that rest on commits which are only in the ring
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

/*
 * Which WAL records a standby may replay before they are in pg_wal
 *
 * PostgreSQL replays only what is in pg_wal, so a redo routine may change a file
 * at once: a crash brings the record back.  Losing the ring does not.  The list
 * here is of the records that are known to be safe, so that any other, such as an
 * extension's, is merely slow.
 */

/* Does every lasting effect of the record wait for an XLogFlush() of it? */
static bool
may_lead_pg_wal(XLogReaderState *record)
{
	uint8 info = XLogRecGetInfo(record) & ~XLR_INFO_MASK;

	switch (XLogRecGetRmid(record))
	{
		case RM_HEAP_ID:
		case RM_BTREE_ID:
		case RM_HASH_ID:
		case RM_GIN_ID:
		case RM_GIST_ID:
		case RM_SEQ_ID:
		case RM_SPGIST_ID:
		case RM_BRIN_ID:
		case RM_GENERIC_ID:
		case RM_STANDBY_ID:
		case RM_LOGICALMSG_ID:
			return true;

		/* One writes a file; the other may mark a page all-visible without its LSN. */
		case RM_HEAP2_ID:
			info &= XLOG_HEAP_OPMASK;
			return info != XLOG_HEAP2_REWRITE && info != XLOG_HEAP2_VISIBLE;

		/* These remove a state file, and a crash does not abort their transaction. */
		case RM_XACT_ID:
			info &= XLOG_XACT_OPMASK;
			return info != XLOG_XACT_COMMIT_PREPARED && info != XLOG_XACT_ABORT_PREPARED;

		case RM_MULTIXACT_ID:
			return info == XLOG_MULTIXACT_CREATE_ID;

		/* A restartpoint drains its checkpoint record for itself. */
		case RM_XLOG_ID:
			return info == XLOG_FPI || info == XLOG_FPI_FOR_HINT || info == XLOG_NEXTOID ||
				info == XLOG_SWITCH || info == XLOG_CHECKPOINT_REDO ||
				info == XLOG_CHECKPOINT_ONLINE;

		default:
			return false;
	}
}

/* Replay has made the record's segment file, so this needs no new room in pg_wal. */
void
NvwalBeforeRedo(XLogReaderState *record)
{
	if (NvwalEnabled && !may_lead_pg_wal(record))
		NvwalDrainWAL(record->EndRecPtr);
}
