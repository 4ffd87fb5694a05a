/*
 * medium.c
 *	  Opening, locking, sizing and mapping a ring's file or device.
 */
#include "c.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/mman.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "common/file_utils.h"
#include "core/ring/files.h"
#include "core/ring/holder.h"
#include "core/ring/persist.h"

#define MEMORY_HINT "Name a file on a tmpfs, such as /dev/shm; \"findmnt -t tmpfs\" lists them."

static bool
is_in_memory(int fd)
{
	struct statfs fs;

	return fstatfs(fd, &fs) == 0 &&
		(fs.f_type == TMPFS_MAGIC || fs.f_type == RAMFS_MAGIC || fs.f_type == HUGETLBFS_MAGIC);
}

/*
 * Open the directory in which the file could be created, or fail as its creation
 * would.  A memory ring's folders go with a reboot, so for it that is the nearest
 * one that is left.
 */
static int
open_parent(const NvwalMedium *medium)
{
	char parent[MAXPGPATH];
	struct stat st;

	strlcpy(parent, medium->path, sizeof(parent));
	do
		get_parent_directory(parent);
	while (medium->memory && strlen(parent) > 1 && lstat(parent, &st) != 0 && errno == ENOENT);

	if (lstat(medium->path, &st) == 0)
		errno = EEXIST;
	else if (access(parent, W_OK | X_OK) == 0)
		return open(parent, O_PATH | O_CLOEXEC);
	return -1;
}

/* Elsewhere than in memory, a missing folder is a mistake or is not mounted. */
static int
create_file(const NvwalMedium *medium, int flags)
{
	int parent = medium->memory ? open_parent(medium) : -1;
	char folder[MAXPGPATH];

	if (medium->memory && parent < 0)
		return -1;
	if (medium->memory)
	{
		strlcpy(folder, medium->path, sizeof(folder));
		get_parent_directory(folder);
		if (is_in_memory(parent))
			(void) pg_mkdir_p(folder, pg_dir_create_mode);
		close(parent);
	}
	return open(medium->path, flags | O_CREAT | O_EXCL, pg_file_create_mode);
}

static bool
open_path(NvwalMedium *medium, int how, NvwalError *err)
{
	/* O_NONBLOCK, because the path may turn out to be a FIFO or a terminal. */
	int flags = O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
	bool device = strncmp(medium->path, "/dev/dax", strlen("/dev/dax")) == 0;

	medium->fd = open(medium->path, flags);
	if (medium->fd < 0 && errno == ENOENT && (how & NVWAL_OPEN_CREATE) && !device)
	{
		medium->imagined = (how & NVWAL_OPEN_REHEARSE) != 0;
		medium->fd = medium->imagined ? open_parent(medium) : create_file(medium, flags);
		medium->created = medium->fd >= 0 && !medium->imagined;
	}
	if (medium->fd >= 0)
		return true;

	NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not open ring \"%s\": %m", medium->path);
	if (err->errnum == EROFS)
		NvwalHint(
			err,
			"Mount its file system for writing.  Persistent memory is read-only if a module has failed; see \"ndctl list --dimms --health\".");
	else if (err->errnum == EACCES || err->errnum == EPERM)
		NvwalHint(err, "Let the server's user write to it, or to its directory if it is new.");
	else if (err->errnum == EISDIR)
		NvwalHint(err, "Name a file in that directory, or a DAX device.");
	else if (err->errnum == EEXIST)
		NvwalHint(err, "If it is a symbolic link, make sure that its target exists.");
	else if (err->errnum == ENOENT && device)
		NvwalHint(err,
				  "\"ndctl list\" shows the DAX devices, whose numbers may change at a reboot.");
	else if (err->errnum == ENOENT && medium->memory)
		NvwalHint(err, MEMORY_HINT);
	else if (err->errnum == ENOENT || err->errnum == ENOTDIR)
		NvwalHint(err, "Check the path, and that its directory exists and is mounted.");
	return false;
}

static bool
is_dax_device(const struct statx *st)
{
	char link[MAXPGPATH];
	char subsystem[PATH_MAX];

	snprintf(link, sizeof(link), "/sys/dev/char/%u:%u/subsystem", st->stx_rdev_major,
			 st->stx_rdev_minor);
	return S_ISCHR(st->stx_mode) && realpath(link, subsystem) != NULL &&
		strcmp(last_dir_separator(subsystem), "/dax") == 0;
}

/* After a reboot, anyone may be the first to make a file in /dev/shm, and read our WAL there. */
static bool
check_memory(const NvwalMedium *medium, const struct statx *st, NvwalError *err)
{
	if (medium->is_device || !is_in_memory(medium->fd))
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" is not on a memory file system",
				  medium->path);
		return NvwalHint(err, MEMORY_HINT "  For persistent memory, leave out %s.",
						 NVWAL_MEMORY_SWITCH);
	}
	if (medium->imagined || st->stx_uid == geteuid() || geteuid() == 0)
		return true;
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" belongs to another user", medium->path);
	return NvwalHint(err,
					 "Choose another path, in a folder that only the server's user can write.");
}

/* Refuse memory that was known, when it was opened, not to survive a power cut. */
bool
NvwalMediumCheckSaved(const NvwalMedium *medium, NvwalError *err)
{
	const NvwalPlatform *platform = &medium->platform;

	if (platform->persistence != NVWAL_PERSISTENCE_FAILED)
		return true;
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" would not survive a power cut: %s",
			  medium->path, platform->reason);
	if (platform->lost_flushes)
		return NvwalHint(err, NVWAL_LOSS_HINT "  %s", platform->remedy);
	return NvwalHint(
		err, "%s%s",
		platform->has_region ? "If a crash has left WAL there, run \"nvwalctl drain\".  " : "",
		platform->remedy);
}

/* Find out what we have opened, and refuse what cannot hold a ring. */
static bool
identify(NvwalMedium *medium, int flags, NvwalError *err)
{
	struct statx st;

	if (statx(medium->fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_UID | STATX_INO | STATX_BTIME,
			  &st) != 0)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not stat ring \"%s\": %m", medium->path);

	medium->id.inode = st.stx_ino;
	if (st.stx_mask & STATX_BTIME)
		medium->id.birth_ns = (uint64) st.stx_btime.tv_sec * 1000000000 + st.stx_btime.tv_nsec;
	medium->is_device = is_dax_device(&st);

	if (!medium->is_device && !medium->imagined && !S_ISREG(st.stx_mode))
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" is neither a file nor a DAX device",
				  medium->path);
		return NvwalHint(err,
						 "Name a device such as /dev/dax0.0, or a file on a file system "
						 "mounted with \"-o dax\".");
	}
	if (medium->memory)
		return check_memory(medium, &st, err);
	if (!medium->is_device && !(flags & (NVWAL_OPEN_EMULATE | NVWAL_OPEN_VOLATILE)) &&
		is_in_memory(medium->fd))
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" is in volatile memory", medium->path);
		NvwalDetail(err, "Its file system does not survive a power cut.");
		return NvwalHint(err,
						 "Put the ring on persistent memory or, for a trial, use %s.  For real "
						 "data in ordinary memory, use %s.",
						 NVWAL_EMULATE_SWITCH, NVWAL_MEMORY_SWITCH);
	}

	/*
	 * Memory that is not saved may still hold WAL to drain, or serve for a trial.  But
	 * a device without a region has never held a ring, since libpmem2 crashes on it.
	 */
	medium->platform = NvwalAskPlatform(medium->fd, &medium->alarms);
	return (medium->platform.has_region && (flags & (NVWAL_OPEN_EMULATE | NVWAL_OPEN_VOLATILE))) ||
		NvwalMediumCheckSaved(medium, err);
}

/* For a medium that we have not locked.  A server that starts just now waits this out. */
bool
NvwalMediumIsHeld(const NvwalMedium *medium)
{
	if (flock(medium->fd, LOCK_SH | LOCK_NB) != 0)
		return errno == EWOULDBLOCK;
	flock(medium->fd, LOCK_UN);
	return medium->holder != NULL && NvwalHolderExists(medium->holder);
}

static bool
could_not_lock(NvwalMedium *medium, NvwalError *err)
{
	if (errno != EWOULDBLOCK)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not lock ring \"%s\": %m", medium->path);

	/* Whoever has it now made use of the file, even if we created it. */
	medium->created = false;
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" is in use by another process", medium->path);
	err->errnum = EWOULDBLOCK;
	return NvwalHint(err,
					 "Each server needs a ring of its own.  Choose another path, or stop "
					 "the process that \"fuser -v\" shows for this one.%s",
					 medium->holder != NULL
						 ? "  It has opened the device by another node, as in a container."
						 : "");
}

/* Children inherit the lock, so it lasts as long as any of them might write. */
static bool
lock(NvwalMedium *medium, int flags, NvwalError *err)
{
	return ((flags & NVWAL_OPEN_REHEARSE) ? !NvwalMediumIsHeld(medium)
										  : NvwalLockFile(medium->fd)) ||
		could_not_lock(medium, err);
}

/*
 * Lock a device against those who have it by another node.  That writes to it, so
 * the caller has seen that its header is ours, and has no bad block.
 */
bool
NvwalMediumLockDevice(NvwalMedium *medium, NvwalError *err)
{
	if (!medium->is_device || medium->held_by != 0)
		return true;
	medium->holder = &((NvwalHeader *) medium->base)->holder;
	if (medium->flags & NVWAL_OPEN_PEEK)
		return true;
	if (medium->flags & NVWAL_OPEN_REHEARSE)
		return !NvwalHolderExists(medium->holder) || could_not_lock(medium, err);
	if (!NvwalHolderTake(medium->holder))
		return could_not_lock(medium, err);
	medium->held_by = getpid();
	return true;
}

static void
unmap(NvwalMedium *medium)
{
	if (medium->held_by == getpid())
		NvwalHolderRelease(medium->holder);
	medium->held_by = 0;
	medium->holder = NULL;
	if (medium->base != NULL)
		NvwalPmem.unmap(medium->base, medium->length);
	medium->base = NULL;
	medium->length = 0;
}

static bool
map(NvwalMedium *medium, NvwalError *err)
{
	bool is_pmem;

	unmap(medium);
	if (!medium->is_device && lseek(medium->fd, 0, SEEK_END) == 0)
		return true;

	medium->base = NvwalPmem.map(medium->path, &medium->length, &is_pmem, err);
	if (medium->base == NULL)
		return false;

	if (medium->emulate && medium->platform.persistence == NVWAL_PERSISTENCE_FAILED)
		medium->kind = NVWAL_MEDIUM_EMULATED;
	else if (medium->is_device)
		medium->kind = NVWAL_MEDIUM_DEVDAX;
	else if (medium->memory)
		medium->kind = NVWAL_MEDIUM_MEMORY;
	else if (is_pmem)
		medium->kind = NVWAL_MEDIUM_FSDAX;
	else
		medium->kind = medium->emulate ? NVWAL_MEDIUM_EMULATED : NVWAL_MEDIUM_FILE;
	return true;
}

/*
 * Open, lock and map the medium at "path", without changing what is there.
 * With NVWAL_OPEN_CREATE a missing file is created, empty.
 */
bool
NvwalMediumOpen(NvwalMedium *medium, const char *path, int flags, NvwalError *err)
{
	memset(medium, 0, sizeof(*medium));
	medium->fd = -1;
	medium->flags = flags;
	medium->emulate = (flags & NVWAL_OPEN_EMULATE) != 0;
	medium->memory = (flags & NVWAL_OPEN_MEMORY) != 0;
	if (strlcpy(medium->path, path, sizeof(medium->path)) >= sizeof(medium->path))
		return NvwalFail(err, NVWAL_ERROR_REFUSED, "ring path is longer than %d bytes",
						 MAXPGPATH - 1);

	if (NvwalPmem.check_environment(err) && open_path(medium, flags, err) &&
		identify(medium, flags, err) &&
		(medium->imagined ||
		 (((flags & NVWAL_OPEN_PEEK) || lock(medium, flags, err)) && map(medium, err))))
		return true;

	NvwalMediumAbandon(medium);
	return false;
}

static bool
could_not_allocate(const NvwalMedium *medium, size_t length, NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not allocate %zu MB for ring \"%s\": %m",
			  (size_t) (length / NVWAL_MB), medium->path);
	if (medium->memory)
		return NvwalHint(
			err,
			"Lower %s, or enlarge the file system: \"mount -o remount,size=SIZE\", or a "
			"container's --shm-size.",
			NVWAL_SIZE_SWITCH);
	return NvwalHint(err, "Free some space there, or lower %s.", NVWAL_SIZE_SWITCH);
}

/* Could it be "length" bytes long?  An allocation that fails has filled the disk meanwhile. */
bool
NvwalMediumCheckRoom(const NvwalMedium *medium, size_t length, NvwalError *err)
{
	struct statfs fs;

	if (length <= medium->length)
		return true;
	if (medium->is_device)
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED, "device \"%s\" is too small for a ring of %zu MB",
				  medium->path, (size_t) ((length - NVWAL_HEADER_SIZE) / NVWAL_MB));
		return NvwalHint(err, "Lower %s to at most %zu MB.", NVWAL_SIZE_SWITCH,
						 (size_t) ((medium->length - NVWAL_HEADER_SIZE) / NVWAL_MB));
	}
	if (fstatfs(medium->fd, &fs) != 0 || fs.f_blocks == 0 ||
		(length - medium->length) / fs.f_bsize <= fs.f_bavail)
		return true;
	errno = ENOSPC;
	return could_not_allocate(medium, length, err);
}

/*
 * Give the file all its blocks now: a store into a hole on a full disk raises
 * SIGBUS.  Write the new ones too, because the first store into an unwritten
 * block would cost a file system transaction on the commit path.  In memory
 * there are no transactions.
 */
static bool
allocate_file(NvwalMedium *medium, size_t length, NvwalError *err)
{
	off_t old_length = (off_t) medium->length;
	struct stat st;
	bool has_holes = fstat(medium->fd, &st) == 0 && st.st_blocks * 512 < old_length;
	off_t from = has_holes ? 0 : old_length;

	/* XFS wants free space for all of a range, even the part that is allocated. */
	if (from == (off_t) length)
		return true;

	errno = posix_fallocate(medium->fd, from, (off_t) length - from);
	if (errno == 0 &&
		(is_in_memory(medium->fd) ||
		 pg_pwrite_zeros(medium->fd, length - medium->length, old_length) >= 0))
		return true;

	could_not_allocate(medium, length, err);
	if (ftruncate(medium->fd, old_length) != 0)
		NvwalDetail(err, "The space that was allocated could not be given back: %m.");
	return false;
}

/*
 * Each process faults the mapping in for itself, so small pages put a fault on
 * the commit path every 4kB.  DAX mappings get huge pages by alignment; tmpfs
 * has to be asked, and may decline.  That copies the file, so it is only for
 * those whom commits wait for.
 */
void
NvwalMediumAskForHugePages(const NvwalMedium *medium)
{
#ifdef MADV_COLLAPSE
	if (!medium->is_device && is_in_memory(medium->fd))
		(void) madvise(medium->base, medium->length, MADV_COLLAPSE);
#endif
}

/*
 * Make a file exactly "length" bytes long, durably, and map it again; or check
 * that a device has that many.  On failure the medium keeps its old length.
 */
bool
NvwalMediumResize(NvwalMedium *medium, size_t length, NvwalError *err)
{
	if (!NvwalMediumCheckRoom(medium, length, err))
		return false;
	if (medium->is_device)
		return true;

	if (length >= medium->length)
	{
		if (!allocate_file(medium, length, err))
			return false;
	}
	else if (ftruncate(medium->fd, (off_t) length) != 0)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not shrink ring \"%s\": %m", medium->path);

	/* The file's size and name must be durable before anything relies on it. */
	return NvwalSyncFile(medium->fd, medium->path, err) && NvwalSyncParent(medium->path, err) &&
		(length == medium->length || map(medium, err));
}

void
NvwalMediumClose(NvwalMedium *medium)
{
	unmap(medium);
	while (medium->alarms.count > 0)
		close(medium->alarms.files[--medium->alarms.count].fd);
	if (medium->fd >= 0)
		close(medium->fd);
	medium->fd = -1;
}

/* Close after a failure, and remove the file if we created it. */
void
NvwalMediumAbandon(NvwalMedium *medium)
{
	if (medium->created)
		unlink(medium->path);
	medium->created = false;
	NvwalMediumClose(medium);
}

/*
 * The worst that is known of its memory, from its opening or from now.  Nothing rests
 * on the memory of an emulated ring.
 */
NvwalPlatform
NvwalMediumPlatform(const NvwalMedium *medium)
{
	NvwalPlatform now;

	if (medium->kind == NVWAL_MEDIUM_EMULATED)
		return (NvwalPlatform){0};
	if (!medium->platform.has_region)
	{
		now = medium->platform;
		if (medium->kind == NVWAL_MEDIUM_FSDAX)
		{
			now.persistence = NVWAL_PERSISTENCE_UNKNOWN;
			strlcpy(now.reason, "its file system does not say what device it is on",
					sizeof(now.reason));
		}
		return now;
	}
	now = NvwalAskPlatformAgain(medium->fd, medium->alarms);
	return now.persistence > medium->platform.persistence ? now : medium->platform;
}

const char *
NvwalMediumName(const NvwalMedium *medium)
{
	static const char *const names[] = {
		[NVWAL_MEDIUM_FILE] = "file",	  [NVWAL_MEDIUM_FSDAX] = "fsdax",
		[NVWAL_MEDIUM_DEVDAX] = "devdax", [NVWAL_MEDIUM_EMULATED] = "emulated",
		[NVWAL_MEDIUM_MEMORY] = "memory",
	};

	return names[medium->kind];
}
