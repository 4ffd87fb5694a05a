/*
 * room.c
 *	  Finding out beforehand whether a backup fits.
 */
#include "postgres_fe.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "basebackup/room.h"
#include "common/logging.h"
#include "core/ring/format.h"

typedef struct FileSystem
{
	struct FileSystem *next;
	dev_t device;
	uint64 needed;
} FileSystem;

static FileSystem *file_systems;

static FileSystem *
find_file_system(dev_t device)
{
	FileSystem *entry;

	for (entry = file_systems; entry != NULL; entry = entry->next)
	{
		if (entry->device == device)
			return entry;
	}
	entry = pg_malloc(sizeof(FileSystem));
	*entry = (FileSystem){.next = file_systems, .device = device};
	file_systems = entry;
	return entry;
}

/* Exit unless "bytes" fit, beside what was already asked of that file system. */
void
NvwalRequireRoom(const char *directory, uint64 bytes)
{
	struct stat st;
	struct statvfs space;
	FileSystem *file_system;
	uint64 available;

	if (stat(directory, &st) != 0 || statvfs(directory, &space) != 0)
		pg_fatal("could not find the free space in \"%s\": %m", directory);
	file_system = find_file_system(st.st_dev);
	file_system->needed += bytes;
	available = (uint64) space.f_bavail * space.f_frsize;

	/* A file system with no fixed size reports none at all. */
	if (space.f_blocks == 0 || file_system->needed <= available)
		return;
	pg_log_error("not enough room for the backup in \"%s\"", directory);
	pg_log_error_detail("It needs " UINT64_FORMAT
						" MB on that file system, which has " UINT64_FORMAT " MB free.",
						(file_system->needed + NVWAL_MB - 1) / NVWAL_MB, available / NVWAL_MB);
	pg_log_error_hint("Free some space.  If the file system compresses, skip this check with "
					  "--no-estimate-size.");
	exit(1);
}
