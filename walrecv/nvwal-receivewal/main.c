/*
 * main.c
 *	  nvwal-receivewal: pg_receivewal with a ring in front, so that a machine
 *	  with no database can be the synchronous replica.
 *
 *	  start.c		  where a stream starts, by the folder's files (folder.c)
 *	  claim.c		  takes the ring, and has mark.c say so in the folder
 *	  stream.c		  puts WAL into the ring, and acknowledges it
 *	  drain_thread.c  moves it on, into the segment that partial.c keeps
 *	  wake.c		  lets that thread wake the stream
 *	  exposure.c	  says on disk whether a reboot would take acknowledged WAL
 *	  mend.c		  gets back what others have taken from the files
 *	  stop.c		  signals and the exit status
 */
#include "postgres_fe.h"

#include <sys/stat.h>

#include "common/file_perm.h"
#include "common/logging.h"
#include "core/ring/marker.h"
#include "receivelog.h"
#include "streamutil.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

/* Commits are waiting, so the first retry comes soon; then the pause doubles. */
#define FIRST_PAUSE_MS 100L
#define LONGEST_PAUSE_MS 5000L

/* A first connection that fails is most likely a mistake in the options. */
static PGconn *
connect_or_exit(void)
{
	PGconn *server = GetConnection();

	if (server == NULL)
		exit(1);
	return server;
}

static bool
change_slot(void)
{
	PGconn *server = connect_or_exit();
	bool drop = arguments.action == ACTION_DROP_SLOT;
	bool ok;

	if (arguments.verbose)
		pg_log_info("%s replication slot \"%s\"", drop ? "dropping" : "creating", arguments.slot);
	ok = drop
		? DropReplicationSlot(server, arguments.slot)
		: CreateReplicationSlot(server, arguments.slot, NULL, false, true, !arguments.no_reserve,
								arguments.slot_may_exist, false, false);
	PQfinish(server);
	return ok;
}

/*
 * Stream until the connection ends, and close it.  Returns how long that took, in ms.
 *
 * 1. The start point is first, so that the wrong server is refused with the ring untouched.
 * 2. The ring is claimed and the marker durable before any WAL is acknowledged.
 * 3. The connection closes before the last drain, so that the server waits for no disk.
 */
static int64
use_connection(PGconn *server)
{
	TimestampTz began = feGetCurrentTimestamp();
	const NvwalRing *ring = NULL;
	StartPoint start;

	if (!CheckServerVersionForStreaming(server))
		exit(1);
	LimitSilence(server);
	SetSocketToCut(PQsocket(server));

	/* Files get group access if the server's have it. */
	umask(pg_mode_mask);
	if (FindStartPoint(server, &start))
	{
		ring = ClaimRing(start.system_identifier, WalSegSz, start.folder_has_wal);
		StreamIntoRing(server, ring, &start);
	}
	SetSocketToCut(PGINVALID_SOCKET);
	PQfinish(server);
	if (ring != NULL)
		ReleaseRing();
	return (feGetCurrentTimestamp() - began) / 1000;
}

static void
receive(void)
{
	PGconn *server = connect_or_exit();
	long pause_ms = FIRST_PAUSE_MS;

	CatchStopSignals();
	for (;; server = GetConnection())
	{
		if (server != NULL && use_connection(server) > LONGEST_PAUSE_MS)
			pause_ms = FIRST_PAUSE_MS;
		if (StopRequested())
			return;
		if (arguments.no_loop)
			pg_fatal("disconnected");
		pg_log_info("disconnected; waiting %g seconds to try again", (double) pause_ms / 1000);
		pg_usleep(pause_ms * 1000);
		pause_ms = Min(2 * pause_ms, LONGEST_PAUSE_MS);
	}
}

int
main(int argc, char **argv)
{
	bool recovered;

	pg_logging_init(argv[0]);
	progname = get_progname(argv[0]);
	set_pglocale_pgservice(argv[0], PG_TEXTDOMAIN("pg_basebackup"));
	ParseArguments(argc, argv);
	if (arguments.action == ACTION_CREATE_SLOT || arguments.action == ACTION_DROP_SLOT)
		return change_slot() ? 0 : 1;

	/* 1. The lock is first: to a second receiver, the first one's marker looks like a crash. */
	LockFolder();

	/* 2. A crashed ring is drained before connecting, because the server may be gone for good. */
	recovered = RecoverFolder();

	/* 3. Only now do the files say where a stream must start. */
	if (arguments.action == ACTION_STREAM)
		receive();
	else if (NvwalHasForgotten(arguments.directory))
	{
		pg_log_error("directory \"%s\" has lost a ring, and has not caught up since",
					 arguments.directory);
		pg_log_error_hint("Start without --drain, so that a server sends that WAL again.");
		return 2;
	}
	else if (!recovered)
	{
		if (arguments.ring.path != NULL)
			CheckNothingToDrain();
		pg_log_info("directory \"%s\" needs nothing from a ring", arguments.directory);
	}
	return 0;
}
