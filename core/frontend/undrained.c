/*
 * undrained.c
 *	  For programs that take pg_wal to hold all the WAL there is.
 */
#include "postgres_fe.h"

#include "common/logging.h"
#include "core/frontend/report.h"
#include "core/frontend/undrained.h"
#include "core/ring/header.h"

/* Exit if some of the directory's WAL may be in a ring. */
void
NvwalRequireNoMarker(const char *wal_directory)
{
	NvwalMarker marker;
	NvwalError err;
	bool found;

	if (!NvwalMarkerRead(wal_directory, &marker, &found, &err))
		NvwalFatal(&err);
	if (!found)
		return;
	pg_log_error("the newest commits may be only in ring \"%s\"", marker.ring_path);
	pg_log_error_hint("Run \"nvwalctl drain\" first.  " NVWAL_LOSS_HINT "%s",
					  marker.pages_may_lead ? "  " NVWAL_CORRUPTION_HINT : "");
	exit(1);
}

static void
explain(int exit_status, void *wal_directory)
{
	static NvwalShared shared;
	NvwalRing ring = {.shared = &shared};
	NvwalMarker marker;
	NvwalError ignored;
	bool found;

	if (exit_status == 0 || !NvwalMarkerRead(wal_directory, &marker, &found, &ignored) || !found)
		return;
	if (!NvwalPeekRingAt(&ring, marker.ring_path, &marker))
		pg_log_warning("more WAL may lie beyond the files, in ring \"%s\"", marker.ring_path);
	else if (shared.drained < shared.durable)
		pg_log_warning("WAL from %X/%X to %X/%X lies beyond the files, in ring \"%s\"",
					   LSN_FORMAT_ARGS(shared.drained), LSN_FORMAT_ARGS(shared.durable),
					   marker.ring_path);
	else
		return;
	pg_log_warning_hint("\"nvwalctl inspect\" shows it.  A checkpoint, or \"nvwalctl drain\" on a "
						"stopped server, moves it into the files.");
}

/*
 * Running out of WAL is a failure to pg_waldump, in many places.  If the program
 * fails from now on, say what the ring holds.
 */
void
NvwalExplainEndOfFiles(const char *wal_directory)
{
	on_exit(explain, pg_strdup(wal_directory));
}
