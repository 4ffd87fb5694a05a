/*
 * fabric.c
 *	  Writes, flushes and messages on the connection in memory.
 */
#include "c.h"

#include "tap-tests/mock/fabric.h"

Fabric fabric;

static NvwalLink *const writer = &fabric.links[NVWAL_LINK_SENDER];

static void
require(bool condition, const char *complaint)
{
	if (condition)
		return;
	fprintf(stderr, "# the RDMA adapter refuses %s\n", complaint);
	abort();
}

static NvwalLink *
peer_of(const NvwalLink *link)
{
	return &fabric.links[link == writer ? NVWAL_LINK_RECEIVER : NVWAL_LINK_SENDER];
}

void
ResetFabric(uint64 seed)
{
	memset(&fabric, 0, sizeof(fabric));
	fabric.version = NVWAL_RDMA_VERSION;
	pg_prng_seed(&fabric.random, seed);
}

static Request *
post(NvwalLink *link, RequestKind kind)
{
	require(link->open, "a request on a closed link");
	require(link->queued < MAX_REQUESTS, "more requests than its queue holds");
	fabric.activity++;
	link->queue[link->queued] = (Request){.kind = kind};
	return &link->queue[link->queued++];
}

static bool
lies_within(const NvwalLink *link, size_t offset, size_t length)
{
	return offset <= link->size && length <= link->size - offset;
}

bool
NvwalLinkWrite(NvwalLink *link, size_t remote_offset, size_t local_offset, size_t length,
			   NvwalError *err)
{
	Request *request = post(link, REQUEST_WRITE);

	require(lies_within(link, local_offset, length), "a write from beyond the sender's region");
	require(lies_within(peer_of(link), remote_offset, length), "a write beyond the ring");
	link->requests.writes++;
	request->source = link->region + local_offset;
	request->destination = peer_of(link)->region + remote_offset;
	for (int i = 1; i < PIECES_PER_WRITE; i++)
		request->cuts[i] = pg_prng_uint64_range(&fabric.random, request->cuts[i - 1], length);
	request->cuts[PIECES_PER_WRITE] = length;
	return true;
}

bool
NvwalLinkFlush(NvwalLink *link, NvwalError *err)
{
	require(link->flush != NVWAL_FLUSH_NONE && link->flush == peer_of(link)->flush,
			"a flush that the region does not allow");
	post(link, REQUEST_FLUSH);
	link->requests.flushes++;
	return true;
}

/* For mutant.h: the same completion, with the writes visible but not durable */
bool
FlushOnlyToCaches(NvwalLink *link, NvwalError *err)
{
	fabric.persist = NULL;
	return NvwalLinkFlush(link, err);
}

uint64
NvwalLinkFlushed(const NvwalLink *link)
{
	return link->flushes_seen;
}

bool
NvwalLinkCanSend(const NvwalLink *link)
{
	return link->requests.sends - link->sends_seen < NVWAL_LINK_WINDOW;
}

bool
NvwalLinkSend(NvwalLink *link, const NvwalMessage *message, NvwalError *err)
{
	Packet *packet = &post(link, REQUEST_SEND)->packet;

	require(NvwalLinkCanSend(link), "a message that has no buffer");
	link->requests.sends++;
	packet->length = NvwalMessageEncode(message, packet->bytes);
	return true;
}

NvwalRequests
NvwalLinkRequests(const NvwalLink *link)
{
	NvwalRequests requests = link->requests;

	requests.completions = link->sends_seen + link->flushes_seen;
	return requests;
}

static bool
take_message(NvwalLink *link, NvwalMessageType expected, NvwalMessage *message, NvwalError *err)
{
	Packet packet = link->inbox[0];

	fabric.activity++;
	memmove(link->inbox, link->inbox + 1, --link->unread * sizeof(Packet));
	return NvwalMessageDecode(packet.bytes, packet.length, message, err) &&
		(message->type == expected ||
		 NvwalFail(err, NVWAL_ERROR_CONNECTION, "received a message of another type"));
}

/* What a peer sent or acknowledged before it went away still arrives. */
NvwalPoll
NvwalLinkPoll(NvwalLink *link, NvwalMessageType expected, NvwalMessage *message, NvwalError *err)
{
	uint64 completions =
		link->sends_finished - link->sends_seen + link->flushes_finished - link->flushes_seen;

	fabric.activity += completions;
	link->sends_seen = link->sends_finished;
	link->flushes_seen = link->flushes_finished;
	if (link->unread > 0)
		return take_message(link, expected, message, err) ? NVWAL_POLL_GOT : NVWAL_POLL_FAILED;
	if (!link->saw_end || completions > 0)
		return NVWAL_POLL_NOTHING;
	NvwalFail(err, NVWAL_ERROR_CONNECTION, "RDMA connection has ended");
	return NVWAL_POLL_FAILED;
}

bool
NvwalLinkHasNews(NvwalLink *link)
{
	return link->unread > 0 || link->sends_finished > link->sends_seen ||
		link->flushes_finished > link->flushes_seen || link->saw_end;
}

void
NvwalLinkTakeEvents(NvwalLink *link)
{
	link->notified = false;
	link->armed = true;
	link->saw_end = !peer_of(link)->open;
}

/* Is that end's descriptor readable? */
bool
WouldWake(NvwalLinkSide side)
{
	const NvwalLink *link = &fabric.links[side];

	return link->notified || (!peer_of(link)->open && !link->saw_end);
}

static void
notify(NvwalLink *link)
{
	link->notified |= link->armed;
	link->armed = false;
}

/* Let one piece of any write land.  Returns false if there is none. */
bool
PlaceSomePiece(void)
{
	int pieces = writer->queued * PIECES_PER_WRITE;
	int first;

	if (pieces == 0 || !writer->open || !peer_of(writer)->open)
		return false;
	first = (int) pg_prng_uint64_range(&fabric.random, 0, pieces - 1);
	for (int i = first; i < first + pieces; i++)
	{
		Request *request = &writer->queue[i % pieces / PIECES_PER_WRITE];
		int piece = i % PIECES_PER_WRITE;
		size_t at = request->cuts[piece];

		if (request->kind != REQUEST_WRITE || request->placed[piece])
			continue;
		memcpy(request->destination + at, request->source + at, request->cuts[piece + 1] - at);
		request->placed[piece] = true;
		fabric.activity++;
		return true;
	}
	return false;
}

static bool
has_landed(const Request *request)
{
	return request->kind == REQUEST_WRITE &&
		memchr(request->placed, false, sizeof(request->placed)) == NULL;
}

/* Returns false if the link has no receive buffer left. */
bool
Inject(NvwalLinkSide to, const uint8 *bytes, size_t length)
{
	NvwalLink *link = &fabric.links[to];

	if (link->unread == RECEIVE_SLOTS)
		return false;
	link->inbox[link->unread].length = length;
	memcpy(link->inbox[link->unread++].bytes, bytes, length);
	notify(link);
	return true;
}

/* Carry out one end's first flush or message, if the writes before it have landed. */
bool
FinishRequest(NvwalLinkSide side)
{
	NvwalLink *link = &fabric.links[side];
	Request *first = link->queue;
	Request *request = first;

	while (request < first + link->queued && has_landed(request))
		request++;
	if (request == first + link->queued || request->kind == REQUEST_WRITE || !link->open ||
		!peer_of(link)->open)
		return false;

	if (request->kind == REQUEST_FLUSH)
	{
		bool persists = link->flush == NVWAL_FLUSH_DURABLE && fabric.persist != NULL;

		for (const Request *write = first; write < request && persists; write++)
			fabric.persist(write->destination, write->cuts[PIECES_PER_WRITE]);
		link->flushes_finished++;
	}
	else if (Inject(peer_of(link) - fabric.links, request->packet.bytes, request->packet.length))
		link->sends_finished++;
	else
		return false;

	notify(link);
	link->queued -= (int) (request + 1 - first);
	memmove(first, request + 1, link->queued * sizeof(Request));
	fabric.activity++;
	return true;
}

void
DeliverEverything(void)
{
	while (PlaceSomePiece() || FinishRequest(NVWAL_LINK_SENDER) ||
		   FinishRequest(NVWAL_LINK_RECEIVER))
		;
}
