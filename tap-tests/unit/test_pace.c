/*
 * test_pace.c
 *	  When a process polls, and when it has learned not to.
 *
 * The limit is far beyond the setting's range, so that a busy machine changes nothing.
 */
#include "postgres_fe.h"

#include "core/transport/pace.h"
#include "tap-tests/unit/tap.h"

#define LONG_LIMIT 60000000

static int looks;

static bool
on_third_look(void *unused)
{
	return ++looks % 3 == 0;
}

/* As if another process had kept the CPU beyond a limit of 1. */
static bool
never(void *unused)
{
	looks++;
	pg_usleep(100);
	return false;
}

/* One wait of a stream that is busy whatever the clock says.  Did it look at all? */
static bool
polls(NvwalPace *pace, int limit, NvwalHasNews has_news)
{
	int before = looks;

	pace->last_wait = PG_INT64_MAX;
	(void) NvwalPollBriefly(pace, limit, has_news, NULL);
	return looks > before;
}

static int
polls_in(int waits, NvwalPace *pace, int limit, NvwalHasNews has_news)
{
	int count = 0;

	for (int i = 0; i < waits; i++)
		count += polls(pace, limit, has_news);
	return count;
}

int
main(void)
{
	NvwalPace pace = {0};

	ok(!NvwalPollBriefly(&pace, LONG_LIMIT, on_third_look, NULL) && looks == 0,
	   "a wait after a long quiet does not poll");
	ok(!polls(&pace, 0, on_third_look), "nor does any with a limit of 0");

	pace.last_wait = PG_INT64_MAX;
	ok(NvwalPollBriefly(&pace, LONG_LIMIT, on_third_look, NULL) && looks == 3,
	   "on a busy stream it polls until there is news");
	is(polls_in(100, &pace, LONG_LIMIT, on_third_look), 100, "and goes on doing so");

	pace.last_wait = PG_INT64_MAX;
	ok(!NvwalPollBriefly(&pace, 1, never, NULL), "polling ends at the limit");
	ok(polls_in(100000, &pace, 1, never) <= 1200, "where none pays, it hardly ever polls");
	ok(polls_in(20000, &pace, LONG_LIMIT, on_third_look) >= 10000, "it starts again when it pays");
	return done_testing();
}
