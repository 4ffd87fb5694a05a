/*
 * watch.c
 *	  Noticing that someone has deleted, truncated or overwritten the ring.
 */
#include "postgres_fe.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/ring/marker.h"
#include "streamutil.h"
#include "walrecv/nvwal-receivewal/arguments.h"
#include "walrecv/nvwal-receivewal/stop.h"
#include "walrecv/nvwal-receivewal/watch.h"

static const NvwalRing *watched;
static char *last_words;

/* For either thread, and for a signal handler. */
pg_noreturn static void
give_up(void)
{
	ssize_t written pg_attribute_unused() = write(STDERR_FILENO, last_words, strlen(last_words));

	_exit(EXIT_UNDRAINED);
}

/* A fault elsewhere happens again on return, and then has its usual effect. */
static void
handle_fault(int signal_number, siginfo_t *info, void *context)
{
	if ((uintptr_t) info->si_addr - (uintptr_t) watched->medium.base < watched->medium.length)
		give_up();
	pqsignal(SIGBUS, SIG_DFL);
}

/* To touch the part of a mapping that has been cut off raises SIGBUS. */
void
CatchRingFaults(const NvwalRing *ring)
{
	struct sigaction action = {.sa_sigaction = handle_fault, .sa_flags = SA_SIGINFO};

	watched = ring;
	pg_free(last_words);
	last_words = psprintf(
		"%s: error: ring \"%s\" has been truncated or overwritten while in use, or has failed\n"
		"%s: hint: The server has the WAL that was in it.  While it still does, remove the ring "
		"and \"%s/%s\", and start again.\n",
		progname, ring->medium.path, progname, arguments.directory, NVWAL_MARKER_FILE);
	sigaction(SIGBUS, &action, NULL);
}

/* This and the next are for whoever may drain. */
bool
RingIsIntact(const NvwalRing *ring)
{
	const NvwalHeader *header = NvwalRingHeader(ring);
	struct stat st;

	if (!ring->medium.is_device && fstat(ring->medium.fd, &st) == 0 &&
		st.st_size < ring->medium.length)
		return false;
	return header->magic == NVWAL_MAGIC &&
		(NvwalRingTimeline(ring) == 0 || header->drained == NvwalRingDrained(ring));
}

/* Never drain what is not our WAL. */
void
RequireIntactRing(const NvwalRing *ring)
{
	if (!RingIsIntact(ring))
		give_up();
}

/* Such a ring stays mapped, and works, but would not be found after a crash. */
bool
RingIsDeleted(const NvwalRing *ring)
{
	struct stat named;
	struct stat mapped;

	if (ring->medium.is_device || fstat(ring->medium.fd, &mapped) != 0)
		return false;
	if (stat(ring->medium.path, &named) != 0)
		return errno == ENOENT;
	return named.st_dev != mapped.st_dev || named.st_ino != mapped.st_ino;
}
