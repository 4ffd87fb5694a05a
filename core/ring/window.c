/*
 * window.c
 *	  Bounding the acknowledged WAL that only a memory ring holds.
 *
 * The header has the window's end, and a time before which nothing in it was
 * acknowledged.  Both only rise, so no lock is needed: a process that is late with
 * a store makes the window look older than it is, and never younger.
 */
#include "c.h"

#include "core/ring/window.h"
#include "portability/instr_time.h"

int64
NvwalClock(void)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_MICROSEC(now);
}

/* How many bytes are in the window.  If there are any, *age is that of the oldest. */
uint64
NvwalWindowSize(const NvwalRing *ring, int64 *age)
{
	const NvwalWindow *window = &NvwalRingHeader(ring)->window;
	XLogRecPtr end = __atomic_load_n(&window->end, __ATOMIC_SEQ_CST);
	uint64 since = __atomic_load_n(&window->since, __ATOMIC_SEQ_CST);
	XLogRecPtr drained = NvwalRingDrained(ring);

	*age = end > drained ? NvwalClock() - (int64) since : 0;
	return end > drained ? end - drained : 0;
}

/* May the durable WAL up to "position" be acknowledged now?  If not, it may once it is drained. */
bool
NvwalWindowAdmits(const NvwalRing *ring, XLogRecPtr position, int interval_ms)
{
	NvwalWindow *window = &NvwalRingHeader(ring)->window;
	int64 now = NvwalClock();
	int64 age;

	if (position <= NvwalRingDrained(ring))
		return true;
	if (NvwalWindowSize(ring, &age) == 0)
		NvwalRaise(&window->since, now);
	else if (age > interval_ms * INT64CONST(1000))
		return false;
	NvwalRaise(&window->end, position);
	return true;
}

/* All the WAL that was durable at "time" has been drained. */
void
NvwalWindowFollow(const NvwalRing *ring, int64 time)
{
	NvwalRaise(&NvwalRingHeader(ring)->window.since, time);
}
