/*
 * flushes.c
 *	  Timing a local commit in each insert mode, beside one on a disk.
 */
#include "postgres_fe.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "common/logging.h"
#include "core/ring/files.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/selftest/selftest.h"
#include "tools/nvwalctl/steps.h"

/* The contenders take turns, since a machine's speed changes from moment to moment. */
#define ROUNDS 9
#define TURN_NS ((uint64) 30 * 1000 * 1000)

/* So that the clock adds little to a flush */
#define COMMITS_PER_LOOK 16

typedef enum Contender
{
	STAGED,
	DIRECT,
	DISK,
	CONTENDERS
} Contender;

static const char *const names[] = {"staged", "direct", "fdatasync"};

/* A row, a wide row, and a page's image */
static const size_t sizes[] = {COMMIT_SIZE, 1024, XLOG_BLCKSZ};

typedef struct Rig
{
	const NvwalRing *ring;
	const char *folder;
	int disk;
	off_t disk_position;
	char record[XLOG_BLCKSZ];
	char wal_buffer[XLOG_BLCKSZ];
} Rig;

uint64
Nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64) now.tv_sec * 1000000000 + now.tv_nsec;
}

static int
compare_times(const void *a, const void *b)
{
	return (*(const uint64 *) a > *(const uint64 *) b) -
		(*(const uint64 *) a < *(const uint64 *) b);
}

/* This sorts them. */
Timing
Summarize(uint64 *times, size_t count)
{
	qsort(times, count, sizeof(*times), compare_times);
	return (Timing){count, times[count / 2], times[count * 99 / 100]};
}

/* As pg_wal's segments, the file is written in full beforehand.  It has no name. */
int
OpenDisk(const char *folder)
{
	char *path = PathIn(folder, "nvwal-selftest.XXXXXX");
	struct statfs fs;
	NvwalError err;
	int fd;

	if (statfs(folder, &fs) == 0 && (fs.f_type == TMPFS_MAGIC || fs.f_type == RAMFS_MAGIC))
		Decline(psprintf("\"%s\" is in memory, and not on a disk", folder), NULL,
				"Name a directory on the disk of pg_wal with --disk.");
	fd = mkstemp(path);
	if (fd < 0)
		Decline(psprintf("could not create a file in \"%s\": %m", folder), NULL,
				"Name a directory on the disk of pg_wal with --disk.");
	unlink(path);
	if (!NvwalWriteFile(fd, path, NULL, LANE_CAPACITY, 0, &err) || !NvwalSyncFile(fd, path, &err))
		Fail(&err);
	return fd;
}

/* PostgreSQL writes the whole page in which a commit ends. */
static void
commit_to_disk(Rig *rig, size_t size)
{
	off_t page = rig->disk_position - rig->disk_position % XLOG_BLCKSZ;

	rig->disk_position = (rig->disk_position + size) % LANE_CAPACITY;
	Must(pwrite(rig->disk, rig->record, XLOG_BLCKSZ, page) == XLOG_BLCKSZ &&
			 fdatasync(rig->disk) == 0,
		 "write to the disk of", rig->folder);
}

static void
commit_to_ring(Rig *rig, Contender mode, size_t size)
{
	const NvwalRing *ring = rig->ring;
	XLogRecPtr start = TYPEALIGN64(size, NvwalRingDurable(ring)); /* so that it does not wrap */
	NvwalError err;
	bool stored;

	ring->shared->drained = start;
	memcpy(mode == STAGED ? rig->wal_buffer : NvwalRingAddress(ring, start), rig->record, size);
	stored = mode == STAGED ? NvwalRingCopyIn(ring, start, rig->wal_buffer, size, &err)
							: NvwalRingFlushRange(ring, start, start + size, &err);
	if (!stored || !NvwalRingAdvance(ring, start + size, &err))
		Fail(&err);
}

/* Returns the mean time of a commit. */
static uint64
take_turn(Rig *rig, Contender contender, size_t size)
{
	bool syncs = contender == DISK || rig->ring->medium.kind == NVWAL_MEDIUM_FILE;
	uint64 began = Nanoseconds();
	uint64 commits = 0;

	do
	{
		if (contender == DISK)
			commit_to_disk(rig, size);
		else
			commit_to_ring(rig, contender, size);
		commits++;
	} while ((!syncs && commits % COMMITS_PER_LOOK != 0) || Nanoseconds() - began < TURN_NS);
	return (Nanoseconds() - began) / commits;
}

/* Returns whether direct's slowest round was faster than staged's fastest. */
static bool
measure_size(Rig *rig, size_t size)
{
	uint64 times[CONTENDERS][ROUNDS];
	char *cells[CONTENDERS];

	pg_log_info("timing commits of %zu bytes", size);
	for (int round = 0; round < ROUNDS; round++)
	{
		for (int turn = 0; turn < CONTENDERS; turn++)
		{
			Contender contender = (round + turn) % CONTENDERS;

			times[contender][round] = take_turn(rig, contender, size);
		}
	}

	OutputObject(NULL);
	OutputNumber("bytes", size);
	for (int contender = 0; contender < CONTENDERS; contender++)
	{
		uint64 *rounds = times[contender];
		uint64 median = Summarize(rounds, ROUNDS).median;

		OutputObject(names[contender]);
		OutputNumber("median_ns", median);
		OutputNumber("least_ns", rounds[0]);
		OutputNumber("most_ns", rounds[ROUNDS - 1]);
		OutputClose();
		cells[contender] =
			psprintf("%.2f (%.2f-%.2f)", median / 1e3, rounds[0] / 1e3, rounds[ROUNDS - 1] / 1e3);
	}
	OutputClose();
	Say("%5zu bytes  %-22s %-22s %s", size, cells[STAGED], cells[DIRECT], cells[DISK]);
	return times[DIRECT][ROUNDS - 1] < times[STAGED][0];
}

/*
 * The insert mode "direct" stores to the medium under the WAL insertion locks, which one
 * process cannot show the cost of.  So it is recommended only if it wins outright.
 */
void
MeasureFlushes(const NvwalRing *whole, int disk, const char *folder)
{
	Lane lane;
	Rig rig = {.ring = EmptyLane(&lane, whole, WAY_TCP, 0), .folder = folder, .disk = disk};
	bool direct_wins = true;

	FillPattern(rig.record, 0, 0, sizeof(rig.record));
	Say("A local commit, in microseconds: the median of %d rounds, and their range", ROUNDS);
	Say("%13s%-22s %-22s %s in \"%s\"", "", names[STAGED], names[DIRECT], names[DISK], folder);
	OutputList("flushes");
	for (size_t i = 0; i < lengthof(sizes); i++)
		direct_wins &= measure_size(&rig, sizes[i]);
	OutputClose();

	OutputText("insert_mode", names[direct_wins ? DIRECT : STAGED]);
	Say(direct_wins ? "Use nvwal_insert_mode = direct: it was faster in every round."
					: "Keep nvwal_insert_mode = staged: direct was not faster throughout.");
}
