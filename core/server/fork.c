/*
 * fork.c
 *	  Going on after the ring was given up, with or without a new one.
 *
 * A replica may have WAL beyond our pg_wal.  Other WAL at those positions on the
 * same timeline would corrupt it in silence, so we go on on a new timeline.
 * core/ring/forgotten.h has the file that says so.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogarchive.h"
#include "core/ring/forgotten.h"
#include "core/server/server.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

/*
 * pg_rewind and Patroni recover a crashed primary in single-user mode, after a
 * standby has taken over.  We would choose the number of that one's timeline,
 * and both would then see nothing to rewind.
 */
void
NvwalCheckSingleUser(DBState state)
{
	if (!IsPostmasterEnvironment && state != DB_SHUTDOWNED && NvwalHasForgotten(XLOGDIR))
		ereport(FATAL, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot recover in single-user mode after the ring was given up"),
				errdetail("That would begin a new timeline, which another server may have taken."),
				errhint("To follow another server, run \"nvwalctl rejoin\".  To lead, start this "
						"one normally."));
}

/*
 * The WAL ends at "end", after a crash or a clean stop.  Is a new timeline needed?  The reason, for
 * its history file, tells it from another server's timeline of the same number.
 */
bool
NvwalMustFork(TimeLineID timeline, XLogRecPtr end, char **reason)
{
	char last[MAXFNAMELEN];

	if (!NvwalHasForgotten(XLOGDIR))
		return false;
	ereport(LOG, errmsg("the ring was given up, so recovery ends on a new timeline"));
	*reason = psprintf("the ring was given up, %s", timestamptz_to_str(GetCurrentTimestamp()));

	/*
	 * The new timeline gets a copy of the unfinished segment, so the archive needs
	 * none.  PostgreSQL would archive it as ".partial", and first wait for a WAL
	 * summarizer, which does not run in crash recovery.
	 */
	XLogFileName(last, timeline, end / wal_segment_size, wal_segment_size);
	if (XLogSegmentOffset(end, wal_segment_size) != 0 && !XLogArchiveIsReadyOrDone(last))
		XLogArchiveForceDone(last);
	return true;
}

/* pg_control names a new timeline, or we have again all the WAL that we ever had. */
void
NvwalNothingForgotten(void)
{
	NvwalError err;

	if (NvwalHasForgotten(XLOGDIR) && !NvwalClearForgotten(XLOGDIR, &err))
		NvwalThrow(&err);
}
