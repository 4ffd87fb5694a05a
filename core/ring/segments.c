/*
 * segments.c
 *	  Segment files, for a process that has their directory to itself.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "core/ring/files.h"
#include "core/ring/segments.h"

/* "path" has room for MAXPGPATH bytes. */
void
NvwalSegmentPath(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno, char *path)
{
	char name[MAXFNAMELEN];

	XLogFileName(name, timeline, segno, segments->segment_size);
	snprintf(path, MAXPGPATH, "%s/%s", segments->directory, name);
}

static int
open_segment(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno, NvwalError *err)
{
	char path[MAXPGPATH];
	int fd;

	/*
	 * The name must be durable before drained passes the contents.  A process
	 * that crashed may have made the file without syncing it.
	 */
	NvwalSegmentPath(segments, timeline, segno, path);
	if (access(path, F_OK) == 0 ? !NvwalSyncParent(path, err)
								: !NvwalCreateFile(path, NULL, segments->segment_size, err))
		return -1;

	fd = open(path, O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not open file \"%s\": %m", path);
	return fd;
}

/* The result refers to "directory", and does not copy it. */
NvwalSegments
NvwalPlainSegments(const char *directory, int segment_size)
{
	return (NvwalSegments){
		.directory = directory,
		.segment_size = segment_size,
		.open = open_segment,
		.write = NvwalWriteFile,
		.sync = NvwalSyncFile,
	};
}

/* Compute the checksum of a seam's sample from "path", a file of its segment. */
bool
NvwalChecksumSample(const char *path, int segment_size, const NvwalSeam *seam, pg_crc32c *crc)
{
	char sample[NVWAL_MAX_SAMPLE];
	NvwalError ignored;

	if (NvwalReadFile(path, sample, seam->sample_length,
					  (off_t) XLogSegmentOffset(seam->sample_start, segment_size),
					  &ignored) != seam->sample_length)
		return false;
	*crc = NvwalChecksum(sample, seam->sample_length);
	return true;
}

static bool
checksum_sample(const NvwalSegments *segments, const NvwalSeam *seam, pg_crc32c *crc)
{
	char path[MAXPGPATH];

	NvwalSegmentPath(segments, seam->timeline, seam->sample_start / segments->segment_size, path);
	return NvwalChecksumSample(path, segments->segment_size, seam, crc);
}

/*
 * Make a seam at "position" from what the files hold below it in the same
 * segment.  At the start of a segment, that is nothing.
 */
NvwalSeam
NvwalSegmentsSeam(const NvwalSegments *segments, TimeLineID timeline, XLogRecPtr position)
{
	NvwalSeam seam = {.position = position, .timeline = timeline};

	seam.sample_length = Min(XLogSegmentOffset(position, segments->segment_size), NVWAL_MAX_SAMPLE);
	seam.sample_start = position - seam.sample_length;
	if (seam.sample_length > 0 && !checksum_sample(segments, &seam, &seam.sample_crc))
		seam.sample_length = 0;
	return seam;
}

/* Do the files hold the WAL that the seam has a sample of? */
bool
NvwalSegmentsHold(const NvwalSegments *segments, const NvwalSeam *seam)
{
	pg_crc32c crc;

	if (seam->sample_length == 0)
		return true;
	if (segments->holds != NULL)
		return segments->holds(segments, seam);
	return checksum_sample(segments, seam, &crc) && crc == seam->sample_crc;
}

/* Replay can overtake a restarted stream, and a restartpoint then removes its file. */
bool
NvwalSegmentWasRemoved(const NvwalSegments *segments, TimeLineID timeline, XLogSegNo segno)
{
	char path[MAXPGPATH];

	NvwalSegmentPath(segments, timeline, segno, path);
	return access(path, F_OK) != 0 && errno == ENOENT;
}
