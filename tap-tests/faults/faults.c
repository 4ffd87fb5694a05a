/*
 * faults.c
 *	  Faults of the disk, of persistent memory and of timing, for LD_PRELOAD.
 *
 * A fault is on while a file of its name is in the directory $NVWAL_FAULTS:
 *
 *	  disk_full		writes to files in pg_wal fail with ENOSPC
 *	  wal_room		holds the size in MB of pg_wal's disk, beyond which no file grows
 *	  sync_fails	fdatasync of those files fails with EIO
 *	  sync_hangs	it does not return
 *	  shutdowns		holds the unsafe shutdown count that libpmem2 reports
 *	  no_module		it reports that count for a device without modules
 *	  listed		holds the offset of a block on the bad-block list
 *	  poisoned		holds the offset of a bad block that is on no list
 *	  device		a link to the folder of a made-up sysfs that stands for any block device
 *	  cpuinfo		stands for /proc/cpuinfo
 *	  boot_id		stands for the kernel's
 *	  slow_sender	a walsender sleeps whenever it reads the clock, as if preempted
 *	  heavy_sleeper	replay's sleeps have no time-out
 *	  endless_nap	nor have a walsender's naps
 */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libpmem2.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <unistd.h>

#define BLOCK_SIZE 512
#define NAP_MS 2

#define REAL(function) ((__typeof__(function) *) dlsym(RTLD_NEXT, #function))

/* The number in the fault's file, or -1 if the fault is off. */
static long
fault(const char *name)
{
	char path[PATH_MAX];
	char text[32] = "";
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", getenv("NVWAL_FAULTS"), name);
	file = fopen(path, "r");
	if (file == NULL)
		return -1;
	if (fgets(text, sizeof(text), file) == NULL)
		text[0] = '\0';
	fclose(file);
	return atol(text);
}

static bool
fails(int fd, const char *name, int error)
{
	char link[64];
	char path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) < 0 || strstr(path, "/pg_wal/") == NULL ||
		fault(name) < 0)
		return false;
	errno = error;
	return true;
}

/* For a server, whose working directory has pg_wal. */
static off_t
wal_size(void)
{
	DIR *directory = opendir("pg_wal");
	off_t size = 0;
	struct stat st;

	for (struct dirent *entry; directory != NULL && (entry = readdir(directory)) != NULL;)
	{
		if (fstatat(dirfd(directory), entry->d_name, &st, 0) == 0)
			size += st.st_size;
	}
	if (directory != NULL)
		closedir(directory);
	return size;
}

static bool
has_no_room(int fd, off_t offset)
{
	struct stat st;

	return fails(fd, "disk_full", ENOSPC) ||
		(fault("wal_room") >= 0 && fstat(fd, &st) == 0 && offset >= st.st_size &&
		 wal_size() >= fault("wal_room") * 1024 * 1024 && fails(fd, "wal_room", ENOSPC));
}

ssize_t
pwrite(int fd, const void *buf, size_t n, off_t offset)
{
	return has_no_room(fd, offset) ? -1 : REAL(pwrite)(fd, buf, n, offset);
}

ssize_t
pwritev(int fd, const struct iovec *iovec, int count, off_t offset)
{
	return has_no_room(fd, offset) ? -1 : REAL(pwritev)(fd, iovec, count, offset);
}

int
fdatasync(int fildes)
{
	while (fails(fildes, "sync_hangs", 0))
		usleep(1000);
	return fails(fildes, "sync_fails", EIO) ? -1 : REAL(fdatasync)(fildes);
}

extern bool am_walsender __attribute__((weak));

int
gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
	if (&am_walsender != NULL && am_walsender && fault("slow_sender") >= 0)
		usleep(1000);
	return REAL(gettimeofday)(tv, tz);
}

extern bool InRecovery __attribute__((weak));

int
epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
	if (timeout > 0 && &InRecovery != NULL && InRecovery && fault("heavy_sleeper") >= 0)
		timeout = -1;
	if (timeout > 0 && timeout <= NAP_MS && &am_walsender != NULL && am_walsender &&
		fault("endless_nap") >= 0)
		timeout = -1;
	return REAL(epoll_wait)(epfd, events, maxevents, timeout);
}

/* The fault's file if the fault is on, or else "real".  "path" has room for it. */
static const char *
stand_in(const char *name, const char *real, char *path)
{
	snprintf(path, PATH_MAX, "%s/%s", getenv("NVWAL_FAULTS"), name);
	return access(path, F_OK) == 0 ? path : real;
}

char *
realpath(const char *restrict name, char *restrict resolved)
{
	char path[PATH_MAX];
	bool is_device = strncmp(name, "/sys/dev/block/", strlen("/sys/dev/block/")) == 0;

	return REAL(realpath)(is_device ? stand_in("device", name, path) : name, resolved);
}

/* What a build with _FORTIFY_SOURCE, such as the package's, calls in its place */
extern char *fortified_realpath(const char *name, char *resolved) __asm__("__realpath_chk");

char *
fortified_realpath(const char *name, char *resolved)
{
	return realpath(name, resolved);
}

int
open(const char *file, int oflag, ...)
{
	char path[PATH_MAX];
	va_list args;
	mode_t mode;

	va_start(args, oflag);
	mode = (oflag & O_CREAT) ? va_arg(args, mode_t) : 0;
	va_end(args);
	if (strcmp(file, "/proc/cpuinfo") == 0 || strcmp(file, "/proc/sys/kernel/random/boot_id") == 0)
		file = stand_in(strrchr(file, '/') + 1, file, path);
	return openat(AT_FDCWD, file, oflag, mode);
}

int
pmem2_source_device_id(const struct pmem2_source *src, char *id, size_t *len)
{
	snprintf(id, *len, "%s", fault("no_module") < 0 ? "simulated module" : "");
	return 0;
}

int
pmem2_source_device_usc(const struct pmem2_source *src, uint64_t *usc)
{
	*usc = fault("shutdowns");
	return fault("shutdowns") < 0 ? PMEM2_E_NOSUPP : 0;
}

static long next_listed;

int
pmem2_badblock_context_new(struct pmem2_badblock_context **bbctx, const struct pmem2_source *src)
{
	*bbctx = NULL;
	next_listed = fault("listed");
	return 0;
}

int
pmem2_badblock_next(struct pmem2_badblock_context *bbctx, struct pmem2_badblock *bb)
{
	if (next_listed < 0)
		return PMEM2_E_NO_BAD_BLOCK_FOUND;
	bb->offset = next_listed;
	bb->length = BLOCK_SIZE;
	next_listed = -1;
	return 0;
}

int
pmem2_source_pread_mcsafe(struct pmem2_source *src, void *buf, size_t size, size_t offset)
{
	size_t poisoned = fault("poisoned");

	if (poisoned >= offset && poisoned < offset + size)
		return PMEM2_E_IO_FAIL;
	return REAL(pmem2_source_pread_mcsafe)(src, buf, size, offset);
}
