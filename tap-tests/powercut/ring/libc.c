/*
 * libc.c
 *	  The system calls that the ring code makes, on the simulated machine.
 *
 * A descriptor is a file's number, or a directory's number plus MAX_FILES, plus
 * an offset that makes any call that is not simulated fail.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/file_utils.h"
#include "tap-tests/powercut/ring/machine.h"

#define FIRST_FILE_FD 1000000
#define FIRST_DIRECTORY_FD (FIRST_FILE_FD + MAX_FILES)

SIMULATE(access);
SIMULATE(close);
SIMULATE(fdatasync);
SIMULATE(flock);
SIMULATE(fstatfs);
SIMULATE(fsync);
SIMULATE(ftruncate);
SIMULATE(lseek);
SIMULATE(open);
SIMULATE(pg_check_dir);
SIMULATE(pg_pwrite_zeros);
SIMULATE(pg_pwritev_with_retry);
SIMULATE(pg_strong_random);
SIMULATE(posix_fallocate);
SIMULATE(pread);
SIMULATE(realpath);
SIMULATE(rename);
SIMULATE(stat);
SIMULATE(statx);
SIMULATE(unlink);

static const char *const directories[] = {DATA_DIRECTORY, WAL_DIRECTORY, RING_DIRECTORY};

static int
fail(int errnum)
{
	errno = errnum;
	return -1;
}

static File *
file_of(int fd)
{
	return &machine.files[fd - FIRST_FILE_FD];
}

int
sim_open(const char *path, int flags, ...)
{
	File *file = FindFile(path);

	for (int i = 0; i < lengthof(directories); i++)
	{
		if (strcmp(path, directories[i]) == 0)
			return FIRST_DIRECTORY_FD + i;
	}
	if (file == NULL && !(flags & O_CREAT))
		return fail(ENOENT);
	if (file != NULL && (flags & O_EXCL))
		return fail(EEXIST);

	if (flags & (O_CREAT | O_TRUNC))
		PersistenceStep();
	if (file == NULL)
		file = CreateFile(path);
	if (flags & O_TRUNC)
		SetLength(file, 0);
	return FIRST_FILE_FD + (int) (file - machine.files);
}

int
sim_close(int fd)
{
	return 0;
}

int
sim_flock(int fd, int operation)
{
	return 0;
}

int
sim_access(const char *path, int mode)
{
	return sim_open(path, O_RDONLY) < 0 ? -1 : 0;
}

/* pg_wal is always there, and not empty. */
int
sim_pg_check_dir(const char *path)
{
	return 4;
}

int
sim_stat(const char *path, struct stat *st)
{
	int fd = sim_open(path, O_RDONLY);

	*st = (struct stat){.st_ino = fd};
	return fd < 0 ? -1 : 0;
}

int
sim_statx(int fd, const char *path, int flags, unsigned mask, struct statx *st)
{
	*st = (struct statx){
		.stx_ino = fd,
		.stx_mode = machine.medium == NVWAL_MEDIUM_DEVDAX ? S_IFCHR : S_IFREG,
	};
	return 0;
}

int
sim_fstatfs(int fd, struct statfs *fs)
{
	return fail(ENOSYS);
}

char *
sim_realpath(const char *path, char *resolved)
{
	strlcpy(resolved, path_is_prefix_of_path("/sys", path) ? "/sys/bus/dax" : path, MAXPGPATH);
	return resolved;
}

off_t
sim_lseek(int fd, off_t offset, int whence)
{
	return whence == SEEK_END ? (off_t) file_of(fd)->length + offset : fail(ENOSYS);
}

ssize_t
sim_pread(int fd, void *buffer, size_t length, off_t offset)
{
	const File *file = file_of(fd);

	if (offset >= file->length)
		return 0;
	length = Min(length, file->length - offset);
	memcpy(buffer, file->cached + offset, length);
	return (ssize_t) length;
}

static char *
prepare_write(int fd, size_t length, off_t offset)
{
	File *file = file_of(fd);

	PersistenceStep();
	SetLength(file, Max(file->length, offset + length));
	return file->cached + offset;
}

ssize_t
sim_pg_pwritev_with_retry(int fd, const struct iovec *parts, int count, off_t offset)
{
	off_t end = offset;

	for (int i = 0; i < count; end += (off_t) parts[i++].iov_len)
		memcpy(prepare_write(fd, parts[i].iov_len, end), parts[i].iov_base, parts[i].iov_len);
	return end - offset;
}

ssize_t
sim_pg_pwrite_zeros(int fd, size_t length, off_t offset)
{
	if (length > 0)
		memset(prepare_write(fd, length, offset), 0, length);
	return (ssize_t) length;
}

int
sim_posix_fallocate(int fd, off_t offset, off_t length)
{
	if (offset + length > file_of(fd)->length)
		prepare_write(fd, length, offset);
	return 0;
}

int
sim_ftruncate(int fd, off_t length)
{
	PersistenceStep();
	SetLength(file_of(fd), length);
	return 0;
}

/* A rename is atomic, so no crash may leave the file under both names. */
int
sim_rename(const char *from, const char *to)
{
	Entry *old = FindEntry(from);

	if (FindFile(from) == NULL)
		return fail(ENOENT);
	PersistenceStep();
	AddEntry(to)->file = old->file;
	old->file = old->durable_file = NO_FILE;
	return 0;
}

int
sim_unlink(const char *path)
{
	if (FindFile(path) == NULL)
		return fail(ENOENT);
	PersistenceStep();
	FindEntry(path)->file = NO_FILE;
	return 0;
}

static void
sync_directory(const char *directory)
{
	size_t length = strlen(directory);

	for (Entry *entry = machine.entries; entry < machine.entries + MAX_FILES; entry++)
	{
		if (entry->file != entry->durable_file && strncmp(entry->path, directory, length) == 0 &&
			strrchr(entry->path, '/') == entry->path + length)
			SyncEntry(entry);
	}
}

int
sim_fsync(int fd)
{
	PersistenceStep();
	if (fd >= FIRST_DIRECTORY_FD)
		sync_directory(directories[fd - FIRST_DIRECTORY_FD]);
	else
		SyncFile(file_of(fd));
	return 0;
}

int
sim_fdatasync(int fd)
{
	return sim_fsync(fd);
}

/* Tokens need only differ, and a seed must repeat a run exactly. */
bool
sim_pg_strong_random(void *buffer, size_t length)
{
	machine.tokens++;
	memset(buffer, 0, length);
	memcpy(buffer, &machine.tokens, Min(length, sizeof(machine.tokens)));
	return true;
}
