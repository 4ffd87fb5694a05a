/*
 * setup.c
 *	  Making the connection in memory.  It needs no secret, and never waits.
 */
#include "c.h"

#include "rdma/setup.h"
#include "tap-tests/mock/fabric.h"

/* Connect a new sender to a new receiver.  After a failure, neither is left. */
bool
ConnectEnds(const NvwalRing *ring, bool direct_write, NvwalSender **sender,
			NvwalReceiver **receiver, NvwalError *err)
{
	NvwalReceiverHost host = {.ring = ring, .direct_write = direct_write, .tcp_remedy = "use TCP"};
	NvwalRdmaOffer offer;
	int dropped;

	*sender = NvwalRdmaListenerTable.listen("memory", 1, 1, host.rdma, &offer, err);
	if (*sender == NULL)
		return false;
	*receiver = NvwalRdmaReceiverTable.connect(&host, err);
	if (*receiver != NULL &&
		NvwalRdmaListenerTable.accept(*sender, fabric.method, NULL, &dropped, err))
		return true;

	if (*receiver != NULL)
		NvwalRdmaReceiverTable.close(*receiver);
	NvwalRdmaSenderTable.close(*sender);
	return false;
}

bool
NvwalRequestOffer(const NvwalReceiverHost *host, char *address, NvwalRdmaOffer *offer,
				  NvwalError *err)
{
	strlcpy(address, "memory", NVWAL_MAX_ADDRESS);
	*offer = (NvwalRdmaOffer){.version = fabric.version, .port = 1};
	return true;
}

bool
NvwalRequestAccept(PGconn *conn, NvwalRdmaMethod method, NvwalError *err)
{
	fabric.method = method;
	fabric.direct_write = method != NVWAL_RDMA_STANDBY_PERSISTS;
	return true;
}

bool
NvwalAwaitAccept(const NvwalReceiverHost *host, NvwalError *err)
{
	return true;
}

int
PQsocket(const PGconn *conn)
{
	return -1;
}

bool
NvwalHandshakeConnect(NvwalLink *link, const char *address, const NvwalRdmaOffer *offer,
					  NvwalWait wait, NvwalError *err)
{
	return true;
}

bool
NvwalHandshakeAccept(NvwalLink *link, const uint8 *secret, NvwalWait wait, NvwalMemoryKey *key,
					 int *dropped, NvwalError *err)
{
	*key = (NvwalMemoryKey){0};
	*dropped = 0;
	return true;
}

NvwalLink *
NvwalLinkOpen(NvwalLinkSide side, const char *address, NvwalRdmaOptions options, NvwalError *err)
{
	fabric.links[side] = (NvwalLink){.open = true, .armed = true};
	return &fabric.links[side];
}

void
NvwalLinkClose(NvwalLink *link)
{
	link->open = false;
}

bool
NvwalLinkRegister(NvwalLink *link, void *memory, size_t size, NvwalFlushType flush, NvwalError *err)
{
	link->region = memory;
	link->size = size;
	link->flush = flush;
	return true;
}

bool
NvwalLinkUseKey(NvwalLink *link, const NvwalMemoryKey *key, NvwalFlushType flush, size_t *size,
				NvwalError *err)
{
	link->flush = flush;
	*size = fabric.claimed_size != 0 ? fabric.claimed_size : fabric.links[NVWAL_LINK_RECEIVER].size;
	return true;
}

bool
NvwalLinkPinsMemory(const NvwalLink *link)
{
	return false;
}

void
NvwalLinkPrefetch(NvwalLink *link, size_t size)
{
}

NvwalRdmaLibrary
NvwalLinkLibrary(const NvwalLink *link)
{
	return NVWAL_LIBRARY_VERBS;
}

int
NvwalLinkFd(const NvwalLink *link)
{
	return -1;
}

bool
NvwalLinkWatch(NvwalLink *link, int fd, NvwalError *err)
{
	return true;
}

bool
NvwalLinkListen(NvwalLink *link, const char *address, int port, NvwalError *err)
{
	return true;
}

void
NvwalLinkStopListening(NvwalLink *link)
{
}
