/*
 * acknowledge.c
 *	  What a standby with a memory ring tells its sender.
 *
 * Its ring is its write position, and its pg_wal is its flush position, to the
 * sender and to its own replay and walsenders alike.  The drainer moves the one up
 * to the other, and then wakes the walreceiver.
 */
#include "postgres.h"

#include "core/server/server.h"
#include "core/server/settings.h"
#include "storage/lwlock.h"
#include "walrecv/acknowledge.h"

/* How long after a commit at remote_write we expect another */
#define KEEP_FREE_USEC 5000000

static NvwalSenderKind sender;
static XLogRecPtr seen;	   /* by NvwalFlushLikeSender() */
static XLogRecPtr hurried; /* the drainer has been told to get this far */
static int64 keep_free_until;

/* How much of the WAL up to "written" counts as flushed. */
XLogRecPtr
NvwalReceiverFlushed(XLogRecPtr written)
{
	XLogRecPtr drained = NvwalMemory ? NvwalRingDrained(&NvwalServerRing) : written;

	return Min(written, drained);
}

/* The ring is at the stream's start, and the sender has had no reply yet. */
void
NvwalStartAcknowledging(NvwalSenderKind kind, bool direct_write)
{
	sender = kind;
	seen = hurried = NvwalRingDurable(&NvwalServerRing);
	if (sender == NVWAL_SENDER_STANDBY || !direct_write)
		return;

	/* The drainer looks at this, under the lock, before it ends an exposure. */
	LWLockAcquire(NvwalDrainLock, LW_EXCLUSIVE);
	NvwalCtl->peer_acknowledges = true;
	LWLockRelease(NvwalDrainLock);
	if (!NvwalExpose())
		ereport(ERROR, errmsg("cannot accept direct write until the marker can be written"));
}

/* A memory ring shows when it has commits at remote_write, by sending unflushed WAL. */
bool
NvwalCommitsWaitForDisk(void)
{
	return sender == NVWAL_SENDER_MEMORY && NvwalClock() >= keep_free_until;
}

/*
 * All that has arrived is stored.  A commit may be waiting for us to flush what the
 * sender has flushed, and that is all the WAL of one without a memory ring.
 *
 * To leave it to the drainer keeps us free for commits at remote_write, and costs two
 * wake-ups.  While there are no such commits we drain here, as PostgreSQL would.
 */
void
NvwalFlushLikeSender(XLogRecPtr sender_end)
{
	XLogRecPtr durable = NvwalRingDurable(&NvwalServerRing);
	XLogRecPtr flushed = Min(sender_end, durable);

	if (durable == seen)
		return;
	seen = durable;
	if (flushed < durable)
		keep_free_until = NvwalClock() + KEEP_FREE_USEC;
	if (flushed <= hurried || !NvwalNeedsDrain(flushed))
		return;
	hurried = flushed;
	if (NvwalCommitsWaitForDisk() || !NvwalDrainerHurry())
		NvwalDrainWAL(flushed);
}

/*
 * Make a status update true.  Before it goes beyond pg_wal:
 *
 * 1. The marker says that we are exposed.  If it cannot, or nobody waits for us,
 *	  the update stops at pg_wal.
 * 2. The window has room, or else we wait for the drain.
 */
NvwalReply
NvwalAcknowledge(NvwalReply reply)
{
	reply.apply = Min(reply.apply, reply.flush);
	reply.reply_requested |= NvwalPingIsDue();
	if (reply.write <= reply.flush || !NvwalNeedsDrain(reply.write))
		return reply;

	if (sender == NVWAL_SENDER_STANDBY || !NvwalExpose())
		reply.write = reply.flush;
	else if (!NvwalWindowAdmits(&NvwalServerRing, reply.write, nvwal_drain_interval))
		NvwalDrainWAL(reply.write);
	return reply;
}

/* The sender has been cut off, and all that it acknowledged for us is durable. */
void
NvwalStopAcknowledging(void)
{
	__atomic_store_n(&NvwalCtl->peer_acknowledges, false, __ATOMIC_SEQ_CST);
	NvwalPeerLost();
}
