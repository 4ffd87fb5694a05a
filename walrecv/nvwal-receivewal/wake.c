/*
 * wake.c
 *	  How the drainer ends the main thread's sleep.
 *
 * That sleep is receivelog.c's, which watches the socket and one more descriptor.
 * A signal would be missed if it came just before it.
 */
#include "postgres_fe.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/logging.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

static int event = -1;
static int both = -1; /* for that and a channel's descriptor */
static bool woken;	  /* saves both threads a system call */

static bool
watch(int fd)
{
	return epoll_ctl(both, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) == 0;
}

/* Call this while there is no drainer.  "channel" may be PGINVALID_SOCKET. */
pgsocket
DescriptorToSleepOn(pgsocket channel)
{
	if (event < 0 && (event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
		pg_fatal("could not create an event descriptor: %m");
	if (channel == PGINVALID_SOCKET)
		return event;

	if (both >= 0)
		close(both);
	both = epoll_create1(EPOLL_CLOEXEC);
	if (both < 0 || !watch(event) || !watch(channel))
		pg_fatal("could not watch the transport's descriptor: %m");
	return both;
}

void
WakeMainThread(void)
{
	if (!__atomic_exchange_n(&woken, true, __ATOMIC_SEQ_CST))
		(void) eventfd_write(event, 1);
}

bool
MainThreadIsWoken(void)
{
	return __atomic_load_n(&woken, __ATOMIC_SEQ_CST);
}

/* Call this before looking for what has changed.  A write that is still to come is taken later. */
void
TakeWakeUp(void)
{
	eventfd_t count;

	if (MainThreadIsWoken() && eventfd_read(event, &count) == 0)
		__atomic_store_n(&woken, false, __ATOMIC_SEQ_CST);
}
