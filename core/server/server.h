/*
 * server.h
 *	  The server's ring, as nvwal's own server code shares it.
 *
 * Locks, in the order in which they may be taken:
 *
 *	  any lock under which PostgreSQL calls XLogFlush()
 *	  WAL insertion locks
 *	  NvwalFlushLock	  copying into the ring in staged mode; nothing is
 *						  waited for while it is held
 *	  NvwalDrainLock	  draining, and changing the ring's state
 *	  ControlFileLock	  taken by the drain to create a segment file
 */
#ifndef NVWAL_SERVER_H
#define NVWAL_SERVER_H

#include "core/ring/claim.h"
#include "core/server/hooks.h"
#include "port/atomics.h"
#include "storage/procnumber.h"

typedef struct NvwalCtlData
{
	NvwalShared ring;
	pg_atomic_uint64 ring_full_waits;
	ProcNumber drainer; /* INVALID_PROC_NUMBER if none is running */

	/* Fixed at start-up */
	uint64 backup_label;
	XLogRecPtr recovered_from;
	XLogRecPtr recovered_to;
	bool shutdowns_unread;
	NvwalSeam high_water;
} NvwalCtlData;

/* startup.c */
extern PGDLLIMPORT NvwalRing NvwalServerRing;
extern PGDLLIMPORT NvwalCtlData *NvwalCtl;

/* buffers.c */
extern void NvwalUnmapBuffers(void);

/* hints.c */
extern Size NvwalHintsShmemSize(void);
extern void NvwalHintsShmemInit(void);

/* report.c */
extern void NvwalReport(int elevel, const NvwalError *err);
pg_noreturn extern void NvwalThrow(const NvwalError *err);

/* pg_wal.c */
extern NvwalSegments NvwalStartupSegments(void);
extern NvwalSegments NvwalRunningSegments(void);
extern void NvwalSetArchiveStatus(TimeLineID timeline, XLogSegNo segno, bool primary);

/* drain.c */
extern void NvwalRebaseWAL(TimeLineID timeline, XLogRecPtr position, bool primary);

/* drainer.c */
extern void NvwalDrainerNudge(XLogRecPtr old_durable, XLogRecPtr new_durable);

#endif /* NVWAL_SERVER_H */
