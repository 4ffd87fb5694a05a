/*
 * redo.c
 *	  Which WAL records a standby may replay before they are in pg_wal.
 *
 * PostgreSQL replays only what is in pg_wal, so a redo routine may change a file
 * at once: a crash brings the record back.  Losing the ring does not.  The list
 * here is of the records that are known to be safe, so that any other, such as an
 * extension's, is merely slow.
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/multixact.h"
#include "access/xact.h"
#include "core/server/server.h"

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
