/*
 * incoming.c
 *	  The rules of receiving that hold for every transport, in the walreceiver
 *	  and in nvwal-receivewal alike.
 */
#include "c.h"

#include "core/ring/ring.h"
#include "core/transport/pace.h"
#include "core/transport/transport.h"

static const NvwalReceiverOps *
find_ops(NvwalTransport transport, NvwalError *err)
{
	static const NvwalReceiverOps *rdma;

	if (transport == NVWAL_TRANSPORT_TCP)
		return &NvwalTcpReceiverTable;
	if (rdma == NULL)
		rdma = NvwalLoadRdmaModule("NvwalRdmaReceiverTable", err);
	return rdma;
}

/*
 * Set up a transport for the next START_REPLICATION.  TCP cannot fail, so the
 * caller can fall back to it.  A channel's sender writes nothing before the
 * first reply, by when the ring must have been rebased to the stream's start.
 */
bool
NvwalIncomingOpen(NvwalIncoming *in, NvwalTransport transport, NvwalError *err)
{
	const NvwalReceiverOps *ops = find_ops(transport, err);

	Assert(in->ops == NULL);
	if (ops == NULL || (in->receiver = ops->connect(&in->host, err)) == NULL)
		return false;
	in->ops = ops;
	in->failed = false;
	return true;
}

/*
 * Get the next batch that has come beside the socket.  A failure stays in
 * in->failure, and the caller reads the socket dry before it reports it: when the
 * sender ends both connections, the socket has the reason.
 */
NvwalPoll
NvwalIncomingPoll(NvwalIncoming *in, NvwalBatch *batch)
{
	NvwalPoll result;

	if (!in->ops->own_channel)
		return NVWAL_POLL_NOTHING;
	result = in->failed ? NVWAL_POLL_FAILED : in->ops->poll(in->receiver, batch, &in->failure);
	in->failed = result == NVWAL_POLL_FAILED;
	return result;
}

/*
 * One look, for a process that polls.  Beside a channel the socket has nothing
 * that cannot wait for the poll to end, and is not worth a system call.
 */
bool
NvwalIncomingHasNews(NvwalIncoming *in, int socket)
{
	return in->ops->own_channel ? in->ops->has_news(in->receiver) : NvwalIsReadable(socket);
}

/* The last step before a sleep.  Returns false if the caller must poll instead. */
bool
NvwalIncomingArm(NvwalIncoming *in)
{
	return !in->ops->own_channel || in->ops->arm(in->receiver);
}

/*
 * Send a status update.  On a channel it also carries the grant, so if the ring
 * is full:
 *
 * 1. Reply at once, because commits are waiting, though that grants nothing.
 * 2. Wait for room.
 * 3. Reply again.  The sender can send no batch that would prompt a grant.
 *
 * The ring is looked at first: room that appeared after step 1 would otherwise
 * never be granted.
 */
bool
NvwalIncomingReply(NvwalIncoming *in, const NvwalReply *reply, NvwalError *err)
{
	const NvwalRing *ring = in->host.ring;
	bool full = in->ops->own_channel && NvwalRingDurable(ring) == NvwalRingLimit(ring);

	if (in->failed)
		return true;
	if (!in->ops->reply(in->receiver, reply, err))
		return false;
	if (!full)
		return true;
	in->host.make_room();
	return in->ops->reply(in->receiver, reply, err);
}

/* Cut the sender off.  Harmless if the stream is not open. */
void
NvwalIncomingClose(NvwalIncoming *in)
{
	if (NvwalIncomingHasChannel(in))
		in->ops->close(in->receiver);
	in->ops = NULL;
}
