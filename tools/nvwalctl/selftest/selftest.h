/*
 * selftest.h
 *	  nvwalctl selftest: what only the machine itself can tell.
 *
 * The machine under test plays a standby, with the server's own code for the ring and
 * for RDMA.  Its "twin" on another machine plays the primary: it sends commits of a known
 * pattern, times them, and remembers which were acknowledged.
 */
#ifndef NVWALCTL_SELFTEST_H
#define NVWALCTL_SELFTEST_H

#include "rdma/api.h"
#include "tools/nvwalctl/nvwalctl.h"

/* A one-row commit */
#define COMMIT_SIZE ((size_t) 128)

/* How a commit gets into the ring */
typedef enum Way
{
	WAY_TCP,
	WAY_STANDBY_PERSISTS,
	WAY_DIRECT_WRITE,
} Way;

static inline NvwalRdmaMethod
MethodOf(Way way)
{
	return way == WAY_DIRECT_WRITE ? NVWAL_RDMA_DIRECT_WRITE : NVWAL_RDMA_STANDBY_PERSISTS;
}

/*
 * lanes.c: two small rings that lie on the medium, in the data area of one that is never
 * sealed.  So whenever the test is interrupted, the medium counts as blank.
 */
#define LANE_CAPACITY (8 * NVWAL_MB)
#define LANES_SIZE (2 * (NVWAL_HEADER_SIZE + LANE_CAPACITY))

typedef struct Lane
{
	NvwalShared shared;
	NvwalRing ring;
} Lane;

extern NvwalRing *TakeMedium(const char *path, const Arguments *arguments);
extern void RefuseRing(const NvwalRing *ring);
extern const NvwalRing *FindLane(Lane *lane, const NvwalRing *whole, Way way);
extern const NvwalRing *EmptyLane(Lane *lane, const NvwalRing *whole, Way way, uint64 seed);
extern bool LaneIsOf(const NvwalRing *ring, uint64 seed);
extern void FillPattern(char *buffer, uint64 seed, XLogRecPtr start, size_t length);
extern uint64 CountWrongBytes(const NvwalRing *ring, uint64 seed, XLogRecPtr start, XLogRecPtr end);

/* flushes.c */
typedef struct Timing
{
	uint64 count;
	uint64 median; /* these are in nanoseconds */
	uint64 p99;
} Timing;

extern uint64 Nanoseconds(void);
extern Timing Summarize(uint64 *times, size_t count);
extern int OpenDisk(const char *folder);
extern void MeasureFlushes(const NvwalRing *whole, int disk, const char *folder);

/*
 * wire.c: the TCP connection.  Both ends are x86-64, so structs cross it as they are.
 */
#define PROOF_SIZE 32

typedef struct Wire
{
	int fd;
	uint8 key[PROOF_SIZE]; /* of this connection */
	char address[64];	   /* the twin's */
} Wire;

/* What the twin knows of a power cut */
typedef struct Ledger
{
	uint64 seed; /* 0 if there is nothing to verify */
	char boot[40];
	char path[MAXPGPATH];
	uint8 created; /* the test made the file */
	uint8 direct_write;
	NvwalShutdowns shutdowns;

	/* The twin fills in the rest. */
	uint8 hung_up;				/* the other end had time to close the connection */
	XLogRecPtr acknowledged[2]; /* by local flushes, and by direct write */
} Ledger;

typedef enum NoteType
{
	/* To the twin */
	NOTE_CONNECT = 1, /* answered by NOTE_OFFER and NOTE_END, or only by the latter */
	NOTE_MEASURE,
	NOTE_CUT, /* a Ledger follows */
	NOTE_ACK,
	NOTE_DONE,

	/* From it */
	NOTE_OFFER,	   /* an NvwalRdmaOffer follows */
	NOTE_BATCH,	   /* its bytes follow */
	NOTE_UNDERWAY, /* enough is acknowledged for the power to be cut */
	NOTE_END,	   /* an Outcome follows */
} NoteType;

typedef struct Note
{
	uint32 type;
	uint32 way;
	uint64 value; /* a seed, or the position at which a batch ends */
} Note;

typedef struct Outcome
{
	char failure[512]; /* empty if there was none */
	XLogRecPtr end;
	Timing timing;
} Outcome;

extern const char *ReadSecret(const char *path);
extern int ListenOn(const char *address, int port);
extern bool AcceptWire(Wire *wire, int listener, const char *secret, NvwalError *err);
extern Wire ConnectWire(const char *address, int port, const char *secret);
extern void MaskOffer(const Wire *wire, Way way, NvwalRdmaOffer *offer);
extern bool Put(const Wire *wire, Note note, const void *body, size_t length, NvwalError *err);
extern bool Get(const Wire *wire, void *buffer, size_t length, NvwalError *err);
extern bool OutOfTurn(NvwalError *err);
extern bool AwaitNews(int fd, bool (*has_news)(void *), bool (*arm)(void *), void *end,
					  int other_fd, NvwalError *err);

/* twin.c */
extern int RunTwin(const Arguments *arguments);

/* streams.c: the machine under test receives */
typedef struct Streams
{
	Wire wire;
	uint64 seed;
	NvwalRdmaOptions options;
	Lane lanes[2];
	const NvwalRing *tcp;
	const NvwalRing *rdma;
	NvwalReceiver *receiver;
	bool verify; /* each batch, once it is acknowledged */
	uint64 verified;
	uint64 wrong;
} Streams;

typedef enum Attempt
{
	ATTEMPT_WORKED,
	ATTEMPT_IMPOSSIBLE, /* one of the machines has no RDMA for this medium */
	ATTEMPT_FAILED,
} Attempt;

extern Attempt ConnectRdma(Streams *streams, const NvwalRing *whole, Way way, NvwalError *err);
extern bool Receive(Streams *streams, Note *note, NvwalError *err);
extern bool MeasureRoundTrips(Streams *streams, const NvwalRing *whole, bool need_rdma);

/* cut.c */
typedef enum CutResult
{
	CUT_SURVIVED,
	CUT_LOST,
	CUT_MISSED, /* the test ended otherwise */
} CutResult;

pg_noreturn extern void AwaitPowerCut(Streams *streams, const NvwalRing *whole, bool need_rdma);
extern CutResult JudgePowerCut(const Ledger *ledger, const char *path);

#endif /* NVWALCTL_SELFTEST_H */
