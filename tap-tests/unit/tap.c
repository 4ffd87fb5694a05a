/*
 * tap.c
 *	  Test Anything Protocol output for the unit tests.
 */
#include "postgres_fe.h"

#include "tap-tests/unit/tap.h"

static int tests;
static int failures;

bool
ok(bool passed, const char *fmt, ...)
{
	va_list args;

	failures += !passed;
	printf("%sok %d - ", passed ? "" : "not ", ++tests);
	va_start(args, fmt);
	vprintf(fmt, args);
	va_end(args);
	printf("\n");
	fflush(stdout);
	return passed;
}

bool
is(uint64 got, uint64 expected, const char *name)
{
	if (got != expected)
		fprintf(stderr, "# got 0x%" PRIx64 ", expected 0x%" PRIx64 "\n", got, expected);
	return ok(got == expected, "%s", name);
}

/* End the test if a step that it depends on has failed. */
void
must(bool succeeded, const NvwalError *err)
{
	if (succeeded)
		return;
	fprintf(stderr, "# %s\n# %s\n", err->message, err->detail);
	exit(2);
}

int
done_testing(void)
{
	printf("1..%d\n", tests);
	return failures > 0;
}
