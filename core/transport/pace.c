/*
 * pace.c
 *	  Deciding whether to poll, nap or sleep while waiting for a stream.
 */
#include "c.h"

#include <poll.h>
#include <sched.h>

#include "core/transport/pace.h"
#include "portability/instr_time.h"

/* Waits must begin closer together than this, in microseconds, to be worth a poll or a nap. */
#define POLL_GAP 2500
#define NAP_GAP (2 * NVWAL_NAP_USEC)

/* So where polling never pays, its limit is spread over this many waits. */
#define MAX_PENALTY 1024

static int64
clock_now(void)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_MICROSEC(now);
}

static bool
begins_within(NvwalPace *pace, int gap)
{
	int64 previous = pace->last_wait;

	pace->last_wait = clock_now();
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
	bool in_time = true;

	/* A long limit is for a slow stream, whose waits are further apart too. */
	if (limit == 0 || !begins_within(pace, Max(POLL_GAP, 8 * limit)))
		return false;
	if (pace->skips > 0)
	{
		pace->skips--;
		return false;
	}

	while (in_time && !has_news(argument))
	{
		sched_yield();
		in_time = clock_now() - pace->last_wait <= limit;
	}

	if (in_time)
		pace->penalty -= (pace->penalty + 15) / 16;
	else
	{
		pace->skips = pace->penalty;
		pace->penalty = Min(4 * pace->penalty + 1, MAX_PENALTY);
	}
	return in_time;
}

/* An error or a hang-up is news too. */
bool
NvwalIsReadable(int fd)
{
	struct pollfd wanted = {.fd = fd, .events = POLLIN};

	return poll(&wanted, 1, 0) != 0;
}
