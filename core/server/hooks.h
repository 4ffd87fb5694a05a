/*
 * hooks.h
 *	  Everything that the patched files of the PostgreSQL server call.
 *
 * docs/patches.md says why each call is where it is.  Unless noted, a function
 * does nothing when the ring is off.
 */
#ifndef NVWAL_HOOKS_H
#define NVWAL_HOOKS_H

#include <sys/stat.h>

#include "access/xlogreader.h"
#include "catalog/pg_control.h"
#include "core/transport/transport.h"
#include "lib/stringinfo.h"
#include "nodes/primnodes.h"
#include "storage/buf.h"
#include "storage/waiteventset.h"

/*
 * How often a flush looks at a lock that it is waiting for, before it sleeps.
 * That takes a few microseconds: less than a sleep and a wake-up, and more than
 * the holder usually needs.
 */
#define NVWAL_SPINS 256

/* How long replay must be idle before it has its position reported specially. */
#define NVWAL_REPLAY_REPORT_DELAY_MS 10L

/* core/server/startup.c */
extern PGDLLIMPORT bool NvwalEnabled; /* there is a ring */
extern PGDLLIMPORT bool NvwalDirect;  /* and the WAL buffers are its pages */
extern PGDLLIMPORT bool NvwalMemory;  /* it is in ordinary memory */

extern Size NvwalShmemSize(void); /* this and the next also without a ring */
extern void NvwalShmemInit(void);
extern void NvwalDetach(void);
extern void NvwalStartup(void);
extern bool NvwalIsRingFile(const struct stat *st);

/* core/server/primary.c; all but the first for a server with a ring only */
extern char *NvwalPlaceBuffers(char *usual, Size size);
extern char *NvwalPage(XLogRecPtr position);
extern XLogRecPtr NvwalDisplacedBy(XLogRecPtr page);
extern XLogRecPtr NvwalFlushWAL(XLogRecPtr upto, const char *buffers);

/* core/server/memory.c; also without a ring */
extern bool NvwalCommitToRing(XLogRecPtr commit);
extern void NvwalBeforeAcknowledging(void);
extern bool NvwalSendsWithoutDisk(void);
extern XLogRecPtr NvwalSendable(XLogRecPtr sent);
extern XLogRecPtr NvwalAdvertisedEnd(XLogRecPtr sendable);
extern XLogRecPtr NvwalReportedFlush(void);

/* core/server/drain_on_demand.c */
extern bool NvwalNeedsDrain(XLogRecPtr upto);
extern void NvwalDrainWAL(XLogRecPtr upto);
extern void NvwalDrainForFile(const char *path);
extern void NvwalMakeRoom(XLogRecPtr upto); /* with a ring only */
extern bool NvwalBeforeCheckpoint(XLogRecPtr record_end, int flags);
extern void NvwalBeginInserting(TimeLineID timeline, XLogRecPtr position);
extern void NvwalRequireRoom(void);
extern void NvwalStopWaitingForRoom(void);

/* core/server/interlocks.c */
extern bool NvwalMayHintCommit(Buffer buffer, XLogRecPtr commit); /* false without a ring */
extern bool NvwalMayHintDead(Buffer buffer);					  /* true without one */
extern void NvwalBeforePageWrite(Buffer buffer);
extern void NvwalBeforeRedo(XLogReaderState *record);

/* core/server/recovery.c; the first four also without a ring */
extern bool NvwalCheckMayLead(int elevel);
extern void NvwalCheckSingleUser(DBState state);
extern bool NvwalMustFork(TimeLineID timeline, XLogRecPtr end, char **reason);
extern void NvwalNothingForgotten(void);
extern bool NvwalEnsureSegment(TimeLineID timeline, XLogSegNo segno, bool nonblocking);
extern void NvwalLeaveStream(void);
extern bool NvwalMayPromote(void); /* true without a ring */

/* core/server/drain_worker.c */
extern void NvwalDrainerRegister(void);
pg_noreturn extern void NvwalDrainerMain(Datum arg);

/* core/server/read.c; for a server with a ring only */
extern bool NvwalReadWAL(XLogReaderState *reader, TimeLineID timeline, XLogRecPtr start,
						 char *buffer, Size *length);
extern int NvwalReadStreamedPage(int fd, TimeLineID timeline, XLogRecPtr page, char *buffer,
								 Size length);

/* core/server/waits.c; also without a ring */
extern void NvwalPollForStandby(bool first);
extern void NvwalWakeLater(struct Latch *latch);
extern void NvwalWakeReleased(void);
extern void NvwalApplyIsAwaited(void);
extern bool NvwalReplayLinger(struct Latch *latch);

/* core/server/status.c; also without a ring */
extern Node *NvwalExpandView(const RangeVar *relation);

/* walrecv/walreceiver.c; the last with a ring only, the others also without */
struct WalReceiverConn;
extern void NvwalReceiverConnect(struct WalReceiverConn *conn, TimeLineID sender_timeline);
extern void NvwalReceiverStart(TimeLineID timeline, XLogRecPtr start);
extern int NvwalReceiverNext(NvwalBatch *batch, char **message, pgsocket *wait_fd);
extern int NvwalReceiverWait(pgsocket fd, long timeout_ms);
extern void NvwalReceiverReply(const NvwalReply *reply);
extern void NvwalReceiverEnd(bool started);
extern XLogRecPtr NvwalReceiverStore(const char *data, Size length, XLogRecPtr start);

/* walrecv/acknowledge.c; also without a ring */
extern XLogRecPtr NvwalReceiverFlushed(XLogRecPtr written);

/* walrecv/received.c; the first also without a ring */
extern XLogRecPtr NvwalLastReceived(void);
extern void NvwalAwaitReceived(XLogRecPtr position);
extern void NvwalPublishReceived(void);

/* rdma/server/commands.c; also without a ring */
extern bool NvwalRdmaCommand(const char *command);

/* core/server/walsender.c; also without a ring */
extern void NvwalSenderStart(void);
extern void NvwalSenderStop(void);
extern bool NvwalSenderCheckMessage(const StringInfoData *message);
extern bool NvwalSenderNextReply(StringInfo message);
extern bool NvwalSenderMustWait(XLogRecPtr sent, XLogRecPtr available, bool timeline_ends);
extern bool NvwalSenderIsWaiting(void);
extern bool NvwalSenderMustPing(void);
extern XLogRecPtr NvwalSenderLimit(void);
extern char *NvwalSenderPlace(const StringInfoData *message, Size length);
extern void NvwalSenderPut(const StringInfoData *message);
extern bool NvwalSenderLinger(XLogRecPtr sent, bool (*wal_has_come)(uint32, XLogRecPtr));
extern WaitEventSet *NvwalSenderWaitSet(void);
extern bool NvwalSenderArm(void);

/* Added to PostgreSQL's xlog.c, for us and the patches to call */
extern void XLogMakeDurable(XLogRecPtr record);
extern XLogRecPtr GetDurableRecPtr(TimeLineID *insertTLI);
extern void XLogSetLastSegSwitch(XLogRecPtr position);

#endif /* NVWAL_HOOKS_H */
