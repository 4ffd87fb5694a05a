/*
 * link.h
 *	  One end of an RDMA connection: messages, and writes into one region.
 *
 * It runs on librpma or on plain verbs; see library.h.  Nothing here blocks, except
 * to resolve an address.
 */
#ifndef NVWAL_RDMA_LINK_H
#define NVWAL_RDMA_LINK_H

#include "rdma/protocol.h"

/* Messages in flight, and also flushes; either follows at most three writes. */
#define NVWAL_LINK_WINDOW 8

typedef struct NvwalLink NvwalLink;

typedef enum NvwalLinkSide
{
	NVWAL_LINK_SENDER,	 /* listens, and writes from its region */
	NVWAL_LINK_RECEIVER, /* connects, and lets its region be written */
} NvwalLinkSide;

/* What a flush promises of the writes before it */
typedef enum NvwalFlushType
{
	NVWAL_FLUSH_NONE,	 /* the region allows no flush */
	NVWAL_FLUSH_VISIBLE, /* the peer's CPU sees them, which holds on any platform */
	NVWAL_FLUSH_DURABLE, /* they survive a power cut, if the peer is right about its platform */
} NvwalFlushType;

static inline NvwalFlushType
NvwalFlushOf(NvwalRdmaMethod method)
{
	if (method == NVWAL_RDMA_STANDBY_PERSISTS)
		return NVWAL_FLUSH_NONE;
	return method == NVWAL_RDMA_DIRECT_WRITE ? NVWAL_FLUSH_DURABLE : NVWAL_FLUSH_VISIBLE;
}

extern NvwalLink *NvwalLinkOpen(NvwalLinkSide side, const char *address, NvwalRdmaOptions options,
								NvwalError *err);
extern NvwalRdmaLibrary NvwalLinkLibrary(const NvwalLink *link);
extern const char *NvwalLinkDevice(const NvwalLink *link);
extern bool NvwalLinkRegister(NvwalLink *link, void *memory, size_t size, NvwalFlushType flush,
							  NvwalError *err);
extern bool NvwalLinkPinsMemory(const NvwalLink *link);
extern void NvwalLinkPrefetch(NvwalLink *link, size_t size);
extern int NvwalLinkFd(const NvwalLink *link);
extern bool NvwalLinkWatch(NvwalLink *link, int fd, NvwalError *err);
extern void NvwalLinkClose(NvwalLink *link);

/* Connecting */
extern bool NvwalLinkListen(NvwalLink *link, const char *address, int port, NvwalError *err);
extern NvwalPoll NvwalLinkNextRequest(NvwalLink *link, NvwalGreeting *greeting, NvwalError *err);
extern void NvwalLinkStopListening(NvwalLink *link);
extern bool NvwalLinkRequest(NvwalLink *link, const char *address, int port, NvwalError *err);
extern bool NvwalLinkConnect(NvwalLink *link, const NvwalGreeting *greeting, NvwalError *err);
extern bool NvwalLinkEstablished(const NvwalLink *link, NvwalGreeting *greeting);
extern void NvwalLinkDisconnect(NvwalLink *link);

/* Memory keys */
extern bool NvwalLinkLocalKey(const NvwalLink *link, NvwalMemoryKey *key, NvwalError *err);
extern bool NvwalLinkUseKey(NvwalLink *link, const NvwalMemoryKey *key, NvwalFlushType flush,
							size_t *size, NvwalError *err);

/* Traffic */
extern bool NvwalLinkCanSend(const NvwalLink *link);
extern bool NvwalLinkWrite(NvwalLink *link, size_t remote_offset, size_t local_offset,
						   size_t length, NvwalError *err);
extern bool NvwalLinkFlush(NvwalLink *link, NvwalError *err);
extern uint64 NvwalLinkFlushed(const NvwalLink *link);
extern bool NvwalLinkSend(NvwalLink *link, const NvwalMessage *message, NvwalError *err);
extern NvwalPoll NvwalLinkPoll(NvwalLink *link, NvwalMessageType expected, NvwalMessage *message,
							   NvwalError *err);
extern NvwalRequests NvwalLinkRequests(const NvwalLink *link);

/* Waiting */
extern bool NvwalLinkHasNews(NvwalLink *link);
extern void NvwalLinkTakeEvents(NvwalLink *link);

/*
 * Prepare to sleep on the link's descriptor.  Returns false if there is news.
 *
 * 1. Take the events, which clears the descriptor and arms the completion queue.
 * 2. Look once more.  A completion from before step 1 raises no notification.
 */
static inline bool
NvwalLinkArm(NvwalLink *link)
{
	NvwalLinkTakeEvents(link);
	return !NvwalLinkHasNews(link);
}

/* Listen on the first port from *port to "last" that is free. */
static inline bool
NvwalLinkListenFrom(NvwalLink *link, const char *address, int *port, int last, NvwalError *err)
{
	for (; *port <= last; (*port)++)
	{
		if (NvwalLinkListen(link, address, *port, err))
			return true;
		NvwalLinkStopListening(link);
	}
	return false;
}

/* As NvwalLinkPoll(), for a caller that sleeps whenever it gets nothing. */
static inline NvwalPoll
NvwalLinkPollOrArm(NvwalLink *link, NvwalMessageType expected, NvwalMessage *message,
				   NvwalError *err)
{
	NvwalPoll result;

	do
		result = NvwalLinkPoll(link, expected, message, err);
	while (result == NVWAL_POLL_NOTHING && !NvwalLinkArm(link));
	return result;
}

#endif /* NVWAL_RDMA_LINK_H */
