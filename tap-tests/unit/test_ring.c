/*
 * test_ring.c
 *	  Storing, reading, draining and rebasing, on a real mapping and real files.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/pg_prng.h"
#include "core/ring/claim.h"
#include "core/ring/drain.h"
#include "core/ring/files.h"
#include "core/ring/header.h"
#include "tap-tests/unit/tap.h"

/* Unequal, so that wraps and segment ends fall in different places. */
#define CAPACITY (3 * NVWAL_MB)
#define SEGMENT (2 * NVWAL_MB)
#define BASE (5 * SEGMENT)

static NvwalRing ring;
static NvwalSegments segments;
static NvwalError err;
static char directory[MAXPGPATH];
static char buffer[CAPACITY];

/* The WAL of these tests: never zero, and different on each lap. */
static char
wal_byte(XLogRecPtr position)
{
	return (char) (1 + position % 251);
}

static bool
is_wal(const char *bytes, XLogRecPtr start, size_t length)
{
	for (size_t i = 0; i < length; i++)
	{
		if (bytes[i] != wal_byte(start + i))
			return false;
	}
	return true;
}

static size_t
append(size_t length)
{
	XLogRecPtr start = NvwalRingDurable(&ring);
	ssize_t stored;

	for (size_t i = 0; i < length; i++)
		buffer[i] = wal_byte(start + i);
	stored = NvwalRingAppend(&ring, buffer, length, &err);
	must(stored >= 0, &err);
	return stored;
}

/* Read from one segment file into the buffer. */
static size_t
read_file(TimeLineID timeline, XLogRecPtr start, size_t length)
{
	char path[MAXPGPATH];
	ssize_t got;

	NvwalSegmentPath(&segments, timeline, start / SEGMENT, path);
	got = NvwalReadFile(path, buffer, length, (off_t) (start % SEGMENT), &err);
	must(got > 0, &err);
	return got;
}

/* Read as the server does: each part from wherever it is. */
static bool
reads_back(TimeLineID timeline, XLogRecPtr start, XLogRecPtr end)
{
	while (start < end)
	{
		size_t length = Min(end - start, sizeof(buffer));

		if (!NvwalRingRead(&ring, timeline, start, buffer, &length))
			length = read_file(timeline, start, length);
		if (!is_wal(buffer, start, length))
			return false;
		start += length;
	}
	return true;
}

static void
rebase(TimeLineID timeline, XLogRecPtr position, bool primary)
{
	must(NvwalRebase(&ring, &segments, timeline, position, primary, &err), &err);
}

static void
drain(void)
{
	must(NvwalDrainAll(&ring, &segments, &err), &err);
}

/* Forget all but the medium, as a crash does. */
static bool
reload(void)
{
	bool found;

	must(NvwalRingLoad(&ring, &found, &err), &err);
	return found;
}

static void
test_creation(void)
{
	char path[MAXPGPATH];
	struct stat st;

	snprintf(path, sizeof(path), "%s/test_ring.%d", getenv("NVWAL_SHM"), getpid());
	must(NvwalMediumOpen(&ring.medium, path, NVWAL_OPEN_CREATE | NVWAL_OPEN_EMULATE, &err) &&
			 NvwalRingFormat(&ring, CAPACITY, &err) &&
			 NvwalSetOwner(&ring, directory, 42, SEGMENT, &err),
		 &err);
	ok(!reload(), "a ring that is not sealed counts as blank");

	must(NvwalRingFormat(&ring, CAPACITY, &err) &&
			 NvwalSetOwner(&ring, directory, 42, SEGMENT, &err) && NvwalRingSeal(&ring, &err),
		 &err);
	ok(reload() && ring.capacity == CAPACITY && ring.shared->state.system_identifier == 42,
	   "a sealed one is found");

	ok(fallocate(ring.medium.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, NVWAL_HEADER_SIZE,
				 CAPACITY) == 0 &&
		   NvwalRingResize(&ring, CAPACITY, &err) && fstat(ring.medium.fd, &st) == 0 &&
		   st.st_blocks * 512 >= st.st_size,
	   "the holes of a sparse copy are filled");
}

static void
test_full_ring(void)
{
	size_t length = 100;

	rebase(1, BASE, false);
	append(100);
	drain();
	is(append(CAPACITY), CAPACITY - 100, "the ring fills up to the page that drained is on");
	is(append(1), 0, "and takes no more");

	reload();
	ok(NvwalRingDrained(&ring) == BASE + 100 && NvwalRingDurable(&ring) == BASE + CAPACITY,
	   "the positions are on the medium");
	ok(reads_back(1, BASE, BASE + CAPACITY), "WAL reads back from file and ring, across the wrap");
	ok(!NvwalRingRead(&ring, 2, BASE + 100, buffer, &length), "but not for another timeline");
}

static bool
failing_sync(int fd, const char *path, NvwalError *error)
{
	return NvwalFail(error, NVWAL_ERROR_SYNC, "no sync today");
}

static void
test_drain(void)
{
	NvwalSegments failing = segments;
	NvwalSeam seam;

	failing.sync = failing_sync;
	ok(!NvwalDrainStep(&ring, &failing, &err) && NvwalRingDrained(&ring) == BASE + 100,
	   "a failed sync does not move drained");
	drain();
	ok(NvwalRingDrained(&ring) == BASE + CAPACITY && reads_back(1, BASE, BASE + CAPACITY),
	   "a drain puts it all in files");

	seam = ring.shared->seam;
	ok(seam.sample_length > 0 && NvwalSegmentsHold(&segments, &seam), "which hold the seam");
	seam.sample_start--;
	ok(!NvwalSegmentsHold(&segments, &seam), "and no other");

	memset(buffer, 0, XLOG_BLCKSZ);
	must(NvwalRingAppend(&ring, buffer, XLOG_BLCKSZ, &err) > 0, &err);
	drain();
	is(ring.shared->seam.sample_start, seam.sample_start + 1, "zeros are never the sample");
}

static void
test_rebase(void)
{
	rebase(1, BASE, false);
	append(100);
	rebase(1, BASE, false);
	ok(reads_back(1, BASE, BASE + CAPACITY), "a stream that starts again spoils nothing after it");
	reload();
	is(ring.shared->state.high_water.position, BASE + CAPACITY + XLOG_BLCKSZ,
	   "and does not lower the high-water mark");

	rebase(1, BASE + 100, true);
	append(100);
	drain();
	read_file(1, BASE, XLOG_BLCKSZ + 1);
	ok(is_wal(buffer, BASE, 200) && buffer[200] == 0 && buffer[XLOG_BLCKSZ - 1] == 0 &&
		   buffer[XLOG_BLCKSZ] != 0,
	   "a primary fills its last page with zeros");
}

/* Runs in a child: keep reading the oldest WAL, which is about to be reused. */
static bool
chase_writer(XLogRecPtr end)
{
	while (NvwalRingDurable(&ring) < end)
	{
		XLogRecPtr start = NvwalRingDrained(&ring);
		size_t length = CAPACITY;

		if (NvwalRingRead(&ring, 2, start, buffer, &length) && !is_wal(buffer, start, length))
			return false;
	}
	return true;
}

static void
test_lapped_reader(void)
{
	XLogRecPtr end = BASE + 40 * CAPACITY;
	pg_prng_state random;
	pid_t reader;
	int status;

	rebase(2, BASE, true);
	reader = fork();
	if (reader == 0)
		_exit(!chase_writer(end));

	/* Stopping the reader at random lets the writer lap it in mid-copy. */
	pg_prng_seed(&random, 1);
	while (NvwalRingDurable(&ring) < end)
	{
		append(CAPACITY);
		kill(reader, SIGSTOP);
		drain();
		append(CAPACITY);
		kill(reader, SIGCONT);
		pg_usleep((long) pg_prng_uint64_range(&random, 0, 2000));
		drain();
	}
	ok(waitpid(reader, &status, 0) == reader && status == 0,
	   "a reader that is lapped never gets wrong bytes");
	ok(reads_back(2, BASE, end), "and forty laps read back from the files");
}

int
main(void)
{
	snprintf(directory, sizeof(directory), "%s/ring.XXXXXX", getenv("TMPDIR"));
	ring.shared =
		mmap(NULL, sizeof(NvwalShared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (mkdtemp(directory) == NULL || ring.shared == MAP_FAILED)
		return 2;
	segments = NvwalPlainSegments(directory, SEGMENT);

	test_creation();
	test_full_ring();
	test_drain();
	test_rebase();
	test_lapped_reader();
	return done_testing();
}
