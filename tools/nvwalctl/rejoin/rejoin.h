/*
 * rejoin.h
 *	  The parts of "nvwalctl rejoin".  rejoin.c says how they fit together.
 */
#ifndef NVWALCTL_REJOIN_H
#define NVWALCTL_REJOIN_H

#include "access/xlogreader.h"
#include "catalog/pg_control.h"
#include "tools/nvwalctl/connection.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/history.h"

#define REBUILD_HINT "Build the standby again, with nvwal-basebackup."
#define OR_REBUILD_HINT "  Otherwise build the standby again, with nvwal-basebackup."

typedef struct Primary
{
	PGconn *connection;
	PQconninfoOption *options; /* of --from, as typed */
	const char *name;		   /* for messages: host and port, and never a password */
	ControlFileData control;
	TimeLineID timeline;
	XLogRecPtr end;
	bool full_page_writes;
} Primary;

/* One history's WAL, wherever its segments are */
typedef struct WalView
{
	History history;
	int segment_size;

	/* Where to look, in this order.  Each may be NULL. */
	const char *data_directory;
	const NvwalRing *ring; /* what it has not drained into that directory */
	const Primary *primary;
	const char *restore_command;

	/* If set, the primary's WAL is this history's only as far as "shared_end". */
	const History *primary_history;
	XLogRecPtr shared_end;

	XLogReaderState *reader;
	char *segment;
	XLogSegNo segno;	 /* of that segment, or 0 */
	const char *missing; /* the segment, if any, for want of which the last read failed */
} WalView;

/* Where the server's history parts from the primary's */
typedef struct Fork
{
	WalView *own;
	WalView *theirs;
	XLogRecPtr last_record; /* the start of the server's last */
	XLogRecPtr end;			/* of the server's WAL */
	XLogRecPtr point;		/* invalid if both are on one timeline */
	bool needs_rewind;

	/* For a rewind: the last checkpoint that both have, and that the server has completed */
	CheckPoint checkpoint;
	XLogRecPtr checkpoint_start;
	XLogRecPtr checkpoint_end;
	uint64 own_commits; /* beyond the fork */
} Fork;

typedef struct Standby
{
	const char *name; /* its application_name */
	const char *slot;
	PGconn *connection;	  /* for replication, as the standby will make it */
	const char *settings; /* lines for postgresql.auto.conf; they may hold a password */
} Standby;

/* primary.c */
extern PQconninfoOption *ParseConninfo(const char *text, const char *option);
extern char *ConnectionError(const PGconn *connection);
extern Primary *ConnectToPrimary(const char *conninfo, const char *data_directory,
								 const ControlFileData *own);
extern PGresult *AskPrimary(const Primary *primary, const char *query, const char *parameter);
extern bool PrimaryHasFile(const Primary *primary, const char *path);
extern bool ReadPrimaryFile(const Primary *primary, const char *path, char *buffer, size_t length);
extern char *PrimaryFileText(const Primary *primary, const char *path);

/* walview.c */
extern bool ViewSegment(WalView *view, XLogSegNo segno);
extern const XLogRecord *ViewRecordAt(WalView *view, XLogRecPtr position);
extern const XLogRecord *ViewNextRecord(WalView *view);

/* fork.c */
extern History HistoryOfPrimary(const Primary *primary);
extern Fork FindFork(const Directory *directory, const ControlFileData *control,
					 const NvwalRing *ring, const Primary *primary);

/* catchup.c */
extern void RequireWalToCatchUp(const Directory *directory, const Fork *fork);
extern void WarnOfUnarchivedWal(const Directory *directory, const Fork *fork);
extern void SecureWalToCatchUp(const Directory *directory, const Fork *fork, XLogRecPtr slot_start,
							   const char *folder);
extern void AdoptPrimaryHistory(const Directory *directory, const Fork *fork);
extern bool SaveOwnSegment(const Directory *directory, const Fork *fork, XLogSegNo segno,
						   const char *path);

/* rewind.c */
extern const char *FindPgRewind(const char *argv0);
extern void RequireMovableFiles(const char *data_directory);
extern void BeginRewind(const Directory *directory, const ControlFileData *control,
						const Fork *fork, XLogRecPtr slot_start);
extern bool RewindIsUnfinished(const char *data_directory);
extern void RequireSamePrimary(const char *data_directory, const Primary *primary);
extern void FinishRewind(const char *data_directory, const Primary *primary, const char *program);
extern bool CheckStartNotBarred(const char *data_directory, NvwalError *err);
extern void AllowStart(const char *data_directory);

/* standby.c */
extern Standby PlanStandby(const Arguments *arguments, const Directory *directory,
						   const Primary *primary);
extern void SignalStandby(const Directory *directory);
extern void WriteStandbySettings(const Directory *directory, const Standby *standby);
extern void RequireUsableSlot(const Primary *primary, const Standby *standby);
extern XLogRecPtr ReserveSlot(const Primary *primary, const Standby *standby);
extern SimpleStringList OwnSlots(const Directory *directory);
extern void DropOwnSlots(const Directory *directory, const SimpleStringList *slots);

#endif /* NVWALCTL_REJOIN_H */
