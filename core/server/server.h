/*
 * server.h
 *	  The server's ring, as nvwal's own server code shares it.
 *
 * Locks, in the order in which they may be taken; core/ring/README.md says more.
 *
 * 1. Any other lock under which PostgreSQL calls XLogFlush()
 * 2. WAL insertion locks
 * 3. NvwalFlushLock or NvwalDrainLock, never both
 * 4. Under NvwalDrainLock, ControlFileLock or WALWriteLock, never both
 */
#ifndef NVWAL_SERVER_H
#define NVWAL_SERVER_H

#include "core/ring/claim.h"
#include "core/server/hooks.h"
#include "core/transport/pace.h"
#include "port/atomics.h"
#include "storage/condition_variable.h"
#include "storage/procnumber.h"

typedef struct NvwalCtlData
{
	NvwalShared ring;
	pg_atomic_uint64 ring_full_waits;
	ProcNumber drainer; /* INVALID_PROC_NUMBER if none is running */
	pg_atomic_uint64 last_drain_time;
	pg_atomic_uint32 unsafe; /* NVWAL_RING_ bits; see watch.c */
	NvwalPlatform platform;	 /* for people; only the claim and the drainer write it */
	volatile bool claiming;	 /* the startup process has the ring to itself */
	volatile bool stopping;
	volatile bool was_stranded; /* replay has had to go on without WAL in the ring */

	/* The ring has held the WAL from here on, and only we write it; under NvwalDrainLock */
	XLogRecPtr own_since;

	/* For a memory ring.  The words are used with the compiler's atomics, as the ring's are. */
	XLogRecPtr offered;		   /* commits at remote_write wait for the standbys to get this far */
	XLogRecPtr draining;	   /* someone here has drained this far, or is at it */
	uint64 last_heard;		   /* from a peer, by NvwalClock(); 0 when one has just been lost */
	volatile uint32 pings;	   /* each step asks the streams for one */
	bool exposed;			   /* undrained WAL may be sent or acknowledged */
	bool marker_exposed;	   /* the marker may say so; under NvwalDrainLock */
	bool peer_acknowledges;	   /* by RDMA's direct write, which we cannot hold back */
	bool drainer_idle;		   /* it must be woken for any new WAL */
	bool drainer_hurried;	   /* it is not to let WAL gather */
	int64 last_awaited;		   /* roughly when a commit last began to wait for a standby */
	ConditionVariable awaited; /* ends the naps of the synchronous standbys' walsenders */

	/* Fixed at start-up */
	uint64 backup_label;
	NvwalSeam high_water;
} NvwalCtlData;

/* startup.c */
extern PGDLLIMPORT NvwalRing NvwalServerRing;
extern PGDLLIMPORT NvwalCtlData *NvwalCtl;

#define NVWAL_RING_MISSING 0x01 /* it would not outlast a crash */
#define NVWAL_RING_UNSAVED 0x02 /* or a power cut */

/* If so, only what is drained may be acknowledged. */
static inline bool
NvwalRingIsUnsafe(void)
{
	return __atomic_load_n(&NvwalCtl->unsafe.value, __ATOMIC_SEQ_CST) != 0;
}

static inline bool
NvwalRingIsMissing(void)
{
	return __atomic_load_n(&NvwalCtl->unsafe.value, __ATOMIC_SEQ_CST) & NVWAL_RING_MISSING;
}

/* primary.c */
extern void NvwalUnmapBuffers(void);

/* memory.c */
extern void NvwalExplainSlowCommits(void);

/* exposure.c */
extern bool NvwalIsExposed(void);
extern bool NvwalExpose(void);
extern void NvwalHeardFromPeer(void);
extern void NvwalPeerLost(void);
extern bool NvwalPeerIsLost(void);
extern bool NvwalPingIsDue(void);
extern bool NvwalTendExposure(void);

/* interlocks.c */
extern Size NvwalHintsShmemSize(void);
extern void NvwalHintsShmemInit(void);

/* report.c */
extern void NvwalReport(int elevel, const NvwalError *err);
pg_noreturn extern void NvwalThrow(const NvwalError *err);

/* pg_wal.c */
extern NvwalSegments NvwalStartupSegments(void);
extern NvwalSegments NvwalRunningSegments(void);
extern bool NvwalCreateSegment(TimeLineID timeline, XLogSegNo segno, NvwalError *err);
extern void NvwalSetArchiveStatus(TimeLineID timeline, XLogSegNo segno, bool primary);

/* drain_on_demand.c */
extern void NvwalTryToDrain(void);
extern bool NvwalDrainEverything(NvwalError *err);
extern void NvwalRebaseWAL(TimeLineID timeline, XLogRecPtr position, bool primary, bool over_rdma);
extern bool NvwalNoteDrain(bool ok, const NvwalError *err);
extern void NvwalFailOrWait(NvwalError *err, bool first);

/* recovery.c */
extern void NvwalStrand(NvwalError *err);

/* watch.c */
extern void NvwalRequireIntactRing(void);
extern void NvwalWatchPlatform(void);
extern void NvwalWatchRing(void);
extern void NvwalCloseChangedRing(void);

/* drain_worker.c */
extern void NvwalDrainerNudge(XLogRecPtr old_durable, XLogRecPtr new_durable);
extern bool NvwalDrainerHurry(void);

/* waits.c */
extern bool NvwalPollAs(uint32 wait_event, NvwalPace *pace, NvwalHasNews has_news, void *argument);
extern bool NvwalNapAs(uint32 wait_event, NvwalPace *pace);
extern bool NvwalNapUnlessAwaited(NvwalPace *pace);

#endif /* NVWAL_SERVER_H */
