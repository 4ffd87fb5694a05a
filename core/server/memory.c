/*
 * memory.c
 *	  What a primary with a memory ring acknowledges and sends.
 *
 * Here "flushed" means drained, as it would without a ring, with one exception.  A
 * commit at remote_write *offers* its WAL to the standbys that it may wait for, and
 * stops at the ring if they confirm it.  A server that has no such commits thus
 * never lets undrained WAL out, and loses nothing to a reboot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "miscadmin.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"

/* This process's commit, from its offer until its client may hear of it */
static XLogRecPtr unacknowledged;

/* The checkpointer keeps this status, by which a commit decides whether to wait. */
static bool
waits_for_standbys(void)
{
	return max_wal_senders > 0 &&
		(((volatile WalSndCtlData *) WalSndCtl)->sync_standbys_status & SYNC_STANDBY_DEFINED);
}

/*
 * Make a commit or a preparation durable in the ring, if that can be enough for it.
 * If not, return false for the caller to flush it as PostgreSQL does.
 */
bool
NvwalCommitToRing(XLogRecPtr commit)
{
	if (!NvwalEnabled)
		return false;
	if (NvwalMemory)
	{
		if (synchronous_commit != SYNCHRONOUS_COMMIT_REMOTE_WRITE || !waits_for_standbys())
			return false;
		unacknowledged = commit;
		NvwalRaise(&NvwalCtl->offered, commit);

		/* Whoever has made it durable already did not know of the offer. */
		if (commit <= __atomic_load_n(&NvwalCtl->ring.durable, __ATOMIC_SEQ_CST))
			WalSndWakeup(true, false);
	}
	XLogMakeDurable(commit);
	return true;
}

/*
 * The wait for the standbys is over, or is about to be cancelled.  Unless they have
 * confirmed the commit and the window has room for it, wait for the disk.  It is too
 * late for an error, so this is a critical section, and outwaits a full disk.
 */
void
NvwalBeforeAcknowledging(void)
{
	XLogRecPtr commit = unacknowledged;

	if (XLogRecPtrIsInvalid(commit))
		return;
	unacknowledged = InvalidXLogRecPtr;
	if (commit <= __atomic_load_n(&WalSndCtl->lsn[SYNC_REP_WAIT_WRITE], __ATOMIC_ACQUIRE) &&
		NvwalWindowAdmits(&NvwalServerRing, commit, nvwal_drain_interval))
		return;
	START_CRIT_SECTION();
	NvwalDrainWAL(commit);
	END_CRIT_SECTION();
}

/*
 * Does WAL go out ahead of the disk just now?  If not, a walsender has nothing to send
 * until a drain ends, and commits wait too long for polling to matter.
 */
bool
NvwalSendsWithoutDisk(void)
{
	return !NvwalMemory ||
		__atomic_load_n(&NvwalCtl->offered, __ATOMIC_SEQ_CST) > NvwalRingDrained(&NvwalServerRing);
}

/*
 * How far this primary's physical walsender may send, having got to "sent".  We begin
 * no exposure for a standby that is silent although it owes a reply.
 */
XLogRecPtr
NvwalSendable(XLogRecPtr sent)
{
	XLogRecPtr durable;
	XLogRecPtr drained;
	XLogRecPtr offered;

	if (!NvwalMemory)
		return GetDurableRecPtr(NULL);
	durable = NvwalRingDurable(&NvwalServerRing);
	offered = __atomic_load_n(&NvwalCtl->offered, __ATOMIC_SEQ_CST);
	offered = Min(offered, durable);
	drained = NvwalRingDrained(&NvwalServerRing);
	if (offered > Max(sent, drained) && MyWalSnd->sync_standby_priority > 0 &&
		(NvwalIsExposed() || ((MyWalSnd->write >= sent || !NvwalPeerIsLost()) && NvwalExpose())))
		return offered;
	return Max(sent, drained);
}

/*
 * What a batch gives as the end of our WAL.  As in PostgreSQL that is flushed, or about
 * to be, so a standby can tell the WAL that no commit needs on its disk yet.
 */
XLogRecPtr
NvwalAdvertisedEnd(XLogRecPtr sendable)
{
	XLogRecPtr draining = __atomic_load_n(&NvwalCtl->draining, __ATOMIC_RELAXED);
	XLogRecPtr drained;

	if (!NvwalMemory || am_cascading_walsender)
		return sendable;
	drained = NvwalRingDrained(&NvwalServerRing);
	return Min(sendable, Max(draining, drained));
}

/* The value of pg_current_wal_flush_lsn(), which monitors ask for while the disk is full too. */
XLogRecPtr
NvwalReportedFlush(void)
{
	if (!NvwalMemory)
		return GetDurableRecPtr(NULL);
	NvwalTryToDrain();
	return NvwalRingDrained(&NvwalServerRing);
}

/* For a server that begins to lead */
void
NvwalExplainSlowCommits(void)
{
	if (!NvwalMemory || !IsUnderPostmaster ||
		(synchronous_commit == SYNCHRONOUS_COMMIT_REMOTE_WRITE && SyncRepStandbyNames[0] != '\0'))
		return;
	ereport(
		LOG, errmsg("with these settings, nvwal_memory makes no commit faster"),
		SyncRepStandbyNames[0] == '\0'
			? errdetail("synchronous_standby_names is empty, so commits wait for the disk.")
			: errdetail("synchronous_commit is \"%s\", which means what it does without a ring.",
						GetConfigOption("synchronous_commit", false, false)),
		errhint("Only a commit with synchronous_commit = remote_write and a synchronous standby "
				"waits for no disk."));
}
