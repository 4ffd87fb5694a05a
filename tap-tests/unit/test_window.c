/*
 * test_window.c
 *	  What a memory ring lets its owner acknowledge, on a real mapping and real files.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "core/ring/claim.h"
#include "core/ring/drain.h"
#include "core/ring/header.h"
#include "core/ring/window.h"
#include "tap-tests/unit/tap.h"

#define CAPACITY (2 * NVWAL_MB)
#define SEGMENT NVWAL_MB
#define BASE (5 * SEGMENT)

/* No test is held up for so long. */
#define INTERVAL_MS (1000 * 1000)

static NvwalShared shared;
static NvwalRing ring = {.shared = &shared};
static NvwalSegments segments;
static NvwalError err;

/* Returns the end of the new WAL. */
static XLogRecPtr
append(size_t length)
{
	static char wal[SEGMENT];

	must(NvwalRingAppend(&ring, memset(wal, 'w', length), length, &err) == (ssize_t) length, &err);
	return NvwalRingDurable(&ring);
}

static bool
admits(XLogRecPtr position)
{
	return NvwalWindowAdmits(&ring, position, INTERVAL_MS);
}

static uint64
size(void)
{
	int64 unused;

	return NvwalWindowSize(&ring, &unused);
}

static int64
age(void)
{
	int64 oldest;

	NvwalWindowSize(&ring, &oldest);
	return oldest;
}

/* With an interval of a millisecond */
static bool
is_full_after_a_while(XLogRecPtr position)
{
	pg_usleep(2000);
	return !NvwalWindowAdmits(&ring, position, 1);
}

static void
test_filling(void)
{
	XLogRecPtr first = append(100);
	XLogRecPtr second = append(50);
	int64 began = NvwalClock();
	int64 before;

	ok(size() == 0 && age() == 0, "WAL that nobody has acknowledged is not in the window");
	ok(NvwalWindowAdmits(&ring, first, 1) && size() == 100, "an empty window admits WAL");
	before = age();
	ok(before <= NvwalClock() - began, "and its age counts from then");

	ok(is_full_after_a_while(second) && size() == 100, "one that is too old admits no more");
	ok(admits(second) && size() == 150, "until the interval is raised");
	ok(age() >= before + 2000, "more WAL does not make it younger");
	ok(admits(first) && size() == 150, "nor does a late acknowledgement make it smaller");
	ok(NvwalWindowAdmits(&ring, BASE, 1), "drained WAL needs no room in it");

	must(NvwalDrainAll(&ring, &segments, &err), &err);
	ok(size() == 0 && age() == 0, "a drain empties it");
	ok(!is_full_after_a_while(append(10)), "and an idle time does not count");
}

/* A step ends with its segment. */
static void
test_partial_drain(void)
{
	XLogRecPtr end = append(SEGMENT);

	must(admits(end), &err);
	pg_usleep(2000);
	must(NvwalDrainStep(&ring, &segments, &err), &err);
	is(size(), end - (BASE + SEGMENT), "a drain that stops short leaves the rest");
	ok(age() >= 2000, "as old as it was");
	must(NvwalDrainAll(&ring, &segments, &err), &err);
}

static bool (*real_sync)(int fd, const char *path, NvwalError *err);

static bool
sync_during_commit(int fd, const char *path, NvwalError *error)
{
	pg_usleep(2000);
	return admits(append(30)) && real_sync(fd, path, error);
}

/* Under load the window is never empty, and must not grow old for that. */
static void
test_busy_drain(void)
{
	NvwalSegments busy = segments;
	int64 began;
	int64 after;

	real_sync = segments.sync;
	busy.sync = sync_during_commit;
	must(admits(append(20)), &err);
	pg_usleep(2000);
	began = NvwalClock();
	must(NvwalDrainStep(&ring, &busy, &err), &err);
	is(size(), 30, "what is acknowledged during a drain stays in the window");
	after = age();
	ok(after >= 2000 && after <= NvwalClock() - began, "which is then as old as that drain");
}

static void
test_other_programs(void)
{
	NvwalShared peeked;
	NvwalRing other = {.shared = &peeked};
	int64 other_age;
	bool found;

	must(NvwalMediumOpen(&other.medium, ring.medium.path, NVWAL_OPEN_MEMORY | NVWAL_OPEN_PEEK,
						 &err) &&
			 NvwalRingLoad(&other, &found, &err),
		 &err);
	is(NvwalWindowSize(&other, &other_age), 30, "another program sees the window");
	NvwalMediumClose(&other.medium);

	must(NvwalRebase(&ring, &segments, 2, BASE, false, &err), &err);
	is(size(), 0, "a rebase to an earlier position leaves none");
}

int
main(void)
{
	char directory[MAXPGPATH];
	char path[MAXPGPATH];

	snprintf(directory, sizeof(directory), "%s/window.XXXXXX", getenv("TMPDIR"));
	snprintf(path, sizeof(path), "%s/test_window.%d", getenv("NVWAL_SHM"), getpid());
	if (mkdtemp(directory) == NULL)
		return 2;
	segments = NvwalPlainSegments(directory, SEGMENT);
	must(NvwalMediumOpen(&ring.medium, path, NVWAL_OPEN_CREATE | NVWAL_OPEN_MEMORY, &err) &&
			 NvwalRingFormat(&ring, CAPACITY, &err) &&
			 NvwalSetOwner(&ring, directory, 42, SEGMENT, &err) && NvwalRingSeal(&ring, &err) &&
			 NvwalRebase(&ring, &segments, 1, BASE, true, &err),
		 &err);

	test_filling();
	test_partial_drain();
	test_busy_drain();
	test_other_programs();
	return done_testing();
}
