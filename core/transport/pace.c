/*
 * pace.c
 *	  Deciding whether to poll, nap or sleep while waiting for a stream.
 */
#include "c.h"

#include <poll.h>
#include <sched.h>

#include "core/ring/window.h"
#include "core/transport/pace.h"

/* Waits must begin closer together than this, in microseconds, to be worth a poll or a nap. */
#define POLL_GAP 2500
#define NAP_GAP (2 * NVWAL_NAP_USEC)

/*
 * Polling keeps an account, in microseconds.  A poll that brings news in time earns
 * part of what a wake-up takes, and any other costs all the time that it took.  In
 * debt a process does not poll, and each wait repays a little; so where polling never
 * pays, that little is all that it costs.  The bound lets old news be forgotten.
 */
#define EARNED 10
#define REPAID 1
#define MAX_BALANCE 10000

static bool
begins_within(NvwalPace *pace, int gap)
{
	int64 previous = pace->last_wait;

	pace->last_wait = NvwalClock();
	return pace->last_wait - previous < gap;
}

/* A wait begins.  Has it come so soon after the last that a nap would save wake-ups? */
bool
NvwalIsBusy(NvwalPace *pace)
{
	return begins_within(pace, NAP_GAP);
}

/*
 * Poll for at most "limit" microseconds, if that has lately paid.  Returns whether
 * there is news.
 *
 * Between looks we offer the CPU to others, one of whom may be producing the news.
 * If instead someone keeps it, we are back late, where a sleeper would have been
 * let in at once.  That counts as a poll that did not pay, news or no news.
 */
bool
NvwalPollBriefly(NvwalPace *pace, int limit, NvwalHasNews has_news, void *argument)
{
	int64 spent = 0;

	/* A long limit is for a slow stream, whose waits are further apart too. */
	if (limit == 0 || !begins_within(pace, Max(POLL_GAP, 8 * limit)))
		return false;
	if (pace->balance < 0)
	{
		pace->balance += REPAID;
		return false;
	}

	while (spent <= limit && !has_news(argument))
	{
		sched_yield();
		spent = NvwalClock() - pace->last_wait;
	}

	if (spent <= limit)
		pace->balance = Min(pace->balance + EARNED, MAX_BALANCE);
	else
		pace->balance = Max(pace->balance - spent, -MAX_BALANCE);
	return spent <= limit;
}

/* An error or a hang-up is news too. */
bool
NvwalIsReadable(int fd)
{
	struct pollfd wanted = {.fd = fd, .events = POLLIN};

	return poll(&wanted, 1, 0) != 0;
}
