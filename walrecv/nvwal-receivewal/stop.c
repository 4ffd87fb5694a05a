/*
 * stop.c
 *	  How the program ends, which depends on whether the folder needs its ring.
 *
 * While it does not, a signal ends the program wherever it is, even in a libpq
 * call that would not return.  While it does, a signal is only a request, and
 * any exit is a failure with a status of its own.
 */
#include "postgres_fe.h"

#include <sys/socket.h>
#include <unistd.h>

#include "common/logging.h"
#include "core/frontend/report.h"
#include "core/frontend/signals.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

#define RETRY_USEC 500000L
#define TRIES_PER_WARNING 10

static volatile sig_atomic_t folder_needs_ring;
static volatile sig_atomic_t stop_requested;
static volatile sig_atomic_t socket_to_cut = PGINVALID_SOCKET;

static void
handle_signal(int signal_number)
{
	if (!folder_needs_ring)
		_exit(0);
	if (!stop_requested)
		alarm(1);
	stop_requested = true;
}

/*
 * The main loop may have looked at the flag just before it slept, or be in a
 * libpq call that waits for a frozen server.
 */
static void
cut_connection(int signal_number)
{
	if (socket_to_cut != PGINVALID_SOCKET)
		(void) shutdown(socket_to_cut, SHUT_RDWR);
}

/* PostgreSQL's code exits by itself in places, always with status 1. */
static void
correct_exit_status(void)
{
	if (folder_needs_ring)
		_exit(EXIT_UNDRAINED);
}

/* Not before the folder is up to date, or the exit status would say that it is. */
void
CatchStopSignals(void)
{
	NvwalCatchInterrupts(handle_signal);
	pqsignal(SIGALRM, cut_connection);
}

void
SetFolderNeedsRing(bool needs)
{
	static bool registered;

	if (!registered)
		registered = atexit(correct_exit_status) == 0;
	folder_needs_ring = needs;
}

void
SetSocketToCut(pgsocket server_socket)
{
	socket_to_cut = server_socket;
}

void
RequestStop(void)
{
	stop_requested = true;
}

bool
StopRequested(void)
{
	return stop_requested;
}

/*
 * For the thread that drains.  Like pg_receivewal we outlast a full disk, so this
 * may return for another try.  To the ring an exit is a crash, which loses nothing.
 */
void
AwaitDiskOrFail(const NvwalError *err)
{
	static unsigned tries;
	const char *how_long = arguments.ring.memory ? " until a reboot" : "";

	if (NvwalIsOutOfRoom(err) && arguments.action == ACTION_STREAM && !arguments.no_loop &&
		!stop_requested)
	{
		if (tries++ % TRIES_PER_WARNING == 0)
			pg_log_warning("%s; the WAL is safe in the ring%s, and the drain waits for room",
						   err->message, how_long);
		pg_usleep(RETRY_USEC);
		return;
	}
	NvwalLogError(err);
	if (err->hint[0] == '\0')
		pg_log_error_hint(
			"The WAL is safe in the ring%s.  Remove the cause, then start again or run "
			"with --drain.",
			how_long);
	_exit(EXIT_UNDRAINED);
}
