/*
 * receivewal.h
 *	  The parts of nvwal-receivewal.  main.c says how they fit together.
 */
#ifndef NVWAL_RECEIVEWAL_H
#define NVWAL_RECEIVEWAL_H

#include "common/compression.h"
#include "core/frontend/options.h"
#include "core/ring/ring.h"
#include "core/ring/segments.h"
#include "core/transport/pace.h"
#include "core/transport/transport.h"
#include "libpq-fe.h"

typedef enum Action
{
	ACTION_STREAM,
	ACTION_DRAIN,
	ACTION_CREATE_SLOT,
	ACTION_DROP_SLOT,
} Action;

/* The connection options are in streamutil.c's variables. */
typedef struct Arguments
{
	Action action;
	char *directory; /* absolute */
	NvwalOptions ring;
	NvwalTransport transport;
	NvwalRdmaOptions rdma;
	pg_compress_specification compression;
	char *slot;
	bool slot_may_exist;
	bool no_reserve;
	XLogRecPtr end_position;
	int drain_interval;	 /* in milliseconds */
	int poll_limit;		 /* in microseconds */
	int status_interval; /* in seconds; 0 is never */
	bool no_loop;
	bool no_sync; /* this and the next change nothing, but exclude each other */
	bool synchronous;
	bool verbose;
} Arguments;

#define PARTIAL_SUFFIX ".partial"

/* For a server that no longer has WAL that it once sent */
#define LOST_WAL_DETAIL "The server has lost WAL, or was put back to an earlier state."
#define LOST_WAL_HINT \
	"To get those commits back, restore a base backup with this directory.  To go on without them, use an empty directory and take a new base backup."

/*
 * An archiver may take a file from under any step, even a temporary one.  So a
 * step that finds its file gone is evaluated again, twice at most.
 */
#define DESPITE_SWEEPS(step, err) \
	((step) || ((err)->errnum == ENOENT && ((step) || ((err)->errnum == ENOENT && (step)))))

/* The names that a segment's file may have */
typedef enum FileKind
{
	FILE_PARTIAL,
	FILE_FINISHED,
	FILE_GZIP,
	FILE_LZ4,
	FILE_GZIP_PARTIAL,
	FILE_LZ4_PARTIAL,

	/* Only an archiver makes these.  They are its own, but can be read. */
	FILE_PARTIAL_GZIP,
	FILE_PARTIAL_LZ4,
	FILE_KINDS,
} FileKind;

#define OWN_FILE_KINDS FILE_PARTIAL_GZIP

typedef struct Segment
{
	TimeLineID timeline; /* 0 for no segment */
	XLogRecPtr start;
	size_t size;
} Segment;

/* What a file was found to hold */
typedef struct Contents
{
	char *wal;	  /* a segment's size, filled up with zeros; the caller frees it */
	size_t sound; /* how much of that is the segment's WAL */
	bool whole;	  /* it is all there, under the name of a finished segment */
} Contents;

typedef void (*FileVisitor)(const Segment *segment, FileKind kind, const char *path, void *context);

typedef struct StartPoint
{
	uint64 system_identifier;
	TimeLineID timeline;
	XLogRecPtr position; /* a segment's first byte */
	bool folder_has_wal;
} StartPoint;

/* The exit status while the folder needs its ring */
#define EXIT_UNDRAINED 2

/* arguments.c */
extern Arguments arguments;

extern void ParseArguments(int argc, char **argv);

/* folder.c */
extern void LockFolder(void);
extern bool FindFile(const Segment *segment, FileKind kind, char *path);
extern void VisitFiles(size_t segment_size, FileVisitor visit, void *context);
extern Segment NewestSegment(size_t segment_size);
extern Contents ReadContents(const Segment *segment, FileKind kind);
extern Contents BestContents(const Segment *segment);
extern size_t SoundLength(const char *wal, size_t length, XLogRecPtr start);

/* mark.c */
extern bool MarkFolder(const NvwalRing *ring, bool exposed, NvwalError *err);
extern bool TendMarker(const NvwalRing *ring, NvwalError *err);
extern bool SetFolderForgotten(NvwalError *err);
extern void ExpectToRegain(XLogRecPtr server_position, bool from_primary);
extern bool NoticePromotion(PGconn *server);
extern bool TendForgotten(const NvwalRing *ring, NvwalError *err);
extern void RecoverForgotten(void);
extern bool RecoverMarker(const char *ring_path);
extern void CheckFolderNote(bool ring_was_named);

/* exposure.c, for a memory ring */
extern void ResetExposure(void);
extern bool IsExposed(void);
extern bool AskForExposure(void);
extern void HeardFromServer(void);
extern bool TakePing(void);
extern bool TendExposure(const NvwalRing *ring, void (*drain_all)(void));

/* claim.c.  Those that can fail exit. */
extern bool RecoverFolder(void);
extern void CheckNothingToDrain(void);
extern const NvwalRing *ClaimRing(uint64 system_identifier, int segment_size, bool folder_has_wal);
extern void ReleaseRing(void);
extern void RequireIntactRing(void);
extern bool RingIsDeleted(void);
extern bool RingHasFailed(void);

/* start.c */
extern bool MayBePrimary(PGconn *server);
extern bool FindStartPoint(PGconn *server, StartPoint *start);

/* mend.c */
extern bool ResumeSegment(const NvwalRing *ring, NvwalError *err);
extern void MendShortSegments(size_t segment_size);

/* stream.c */
extern void LimitSilence(PGconn *server);
extern void StreamIntoRing(PGconn *server, const NvwalRing *ring, const StartPoint *start);

/* drain_thread.c.  All of these are for the main thread. */
extern void StartDrainer(const NvwalRing *ring);
extern void NudgeDrainer(void);
extern void HurryDrainer(void);
extern void AwaitRoom(void);
extern bool DrainerWantsNewRing(void);
extern void StopDrainer(void);

/* wake.c */
extern pgsocket DescriptorToSleepOn(pgsocket channel);
extern void WakeMainThread(void);
extern bool MainThreadIsWoken(void);
extern void TakeWakeUp(void);

/* partial.c.  All of these are for whoever may drain. */
extern NvwalSegments FolderSegments(int segment_size);
extern void OpenPartial(const Segment *segment, Contents contents);
extern bool TendPartial(NvwalError *err);
extern bool ClosePartial(NvwalError *err);

/* stop.c */
extern void CatchStopSignals(void);
extern void SetFolderNeedsRing(bool needs);
extern void SetSocketToCut(pgsocket server_socket);
extern void RequestStop(void);
extern bool StopRequested(void);
extern void AwaitDiskOrFail(const NvwalError *err);

#endif /* NVWAL_RECEIVEWAL_H */
