/*
 * fabric.h
 *	  An RDMA connection in memory, for the real sender and receiver to run on.
 *
 * This takes the place of rdma/link.c and rdma/setup.c.  Nothing that
 * is posted happens until the test lets it, and it promises no more than verbs
 * do: writes land piece by piece in any order, each read from its source only
 * then; a flush or a message waits for the writes before it.  A request that an
 * adapter would reject ends the program.
 */
#ifndef MOCK_FABRIC_H
#define MOCK_FABRIC_H

#include "common/pg_prng.h"
#include "rdma/link.h"

#define PIECES_PER_WRITE 2
#define MAX_REQUESTS (5 * NVWAL_LINK_WINDOW)
#define RECEIVE_SLOTS (2 * NVWAL_MAX_UNRECEIVED)

typedef struct Packet
{
	size_t length;
	uint8 bytes[NVWAL_MAX_MESSAGE];
} Packet;

typedef enum RequestKind
{
	REQUEST_WRITE,
	REQUEST_FLUSH,
	REQUEST_SEND,
} RequestKind;

typedef struct Request
{
	RequestKind kind;
	Packet packet;

	/* Of a write */
	char *destination;
	const char *source;
	size_t cuts[PIECES_PER_WRITE + 1];
	bool placed[PIECES_PER_WRITE];
} Request;

struct NvwalLink
{
	bool open;
	char *region;
	size_t size;
	NvwalFlushType flush; /* that its region allows, or at the sender that it posts */
	NvwalRequests requests;

	int queued;
	Request queue[MAX_REQUESTS];

	/* Finished by the adapter, and seen by NvwalLinkPoll() */
	uint64 sends_finished;
	uint64 flushes_finished;
	uint64 sends_seen;
	uint64 flushes_seen;

	/* A completion raises a notification only if the queue is armed, and disarms it. */
	bool armed;
	bool notified;
	bool saw_end; /* has taken the event that says that the peer has gone */

	int unread;
	Packet inbox[RECEIVE_SLOTS];
};

/* This is all the state there is, so a copy is a snapshot. */
typedef struct Fabric
{
	NvwalLink links[2]; /* by NvwalLinkSide */
	pg_prng_state random;
	uint64 activity; /* rises whenever anything happens */

	/* What the receiver has asked for */
	NvwalRdmaMethod method;
	bool direct_write;

	/* A test may change these before it connects. */
	int version;		 /* that the sender offers */
	size_t claimed_size; /* of the receiver's region, if its key is to lie */
	void (*persist)(const void *address, size_t length); /* what a flush does, if anything */
} Fabric;

extern Fabric fabric;

extern void ResetFabric(uint64 seed);
extern bool PlaceSomePiece(void);
extern bool FinishRequest(NvwalLinkSide side);
extern void DeliverEverything(void);
extern bool WouldWake(NvwalLinkSide side);
extern bool Inject(NvwalLinkSide to, const uint8 *bytes, size_t length);
extern bool ConnectEnds(const NvwalRing *ring, bool direct_write, NvwalSender **sender,
						NvwalReceiver **receiver, NvwalError *err);
extern bool FlushOnlyToCaches(NvwalLink *link, NvwalError *err);

#endif /* MOCK_FABRIC_H */
