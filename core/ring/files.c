/*
 * files.c
 *	  Durable operations on ordinary files.
 */
#include "c.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "common/file_utils.h"
#include "core/ring/files.h"

/* Write "length" bytes at "offset"; zeros if "data" is NULL. */
bool
NvwalWriteFile(int fd, const char *path, const void *data, size_t length, off_t offset,
			   NvwalError *err)
{
	struct iovec iov = {.iov_base = unconstify(void *, data), .iov_len = length};

	if ((data != NULL ? pg_pwritev_with_retry(fd, &iov, 1, offset)
					  : pg_pwrite_zeros(fd, length, offset)) < 0)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not write to file \"%s\": %m", path);
	return true;
}

bool
NvwalSyncFile(int fd, const char *path, NvwalError *err)
{
	if (fdatasync(fd) != 0)
		return NvwalFail(err, NVWAL_ERROR_SYNC, "could not fsync file \"%s\": %m", path);
	return true;
}

/* Make the creation, renaming or removal of "path" durable. */
bool
NvwalSyncParent(const char *path, NvwalError *err)
{
	char parent[MAXPGPATH];
	int fd;
	bool ok;

	strlcpy(parent, path, sizeof(parent));
	get_parent_directory(parent);
	if (parent[0] == '\0')
		strlcpy(parent, ".", sizeof(parent));

	fd = open(parent, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not open directory \"%s\": %m", parent);
	ok = fsync(fd) == 0 ||
		NvwalFail(err, NVWAL_ERROR_SYNC, "could not fsync directory \"%s\": %m", parent);
	close(fd);
	return ok;
}

/*
 * Create "path" with the given contents (zeros if "data" is NULL), durably.
 * After a crash it is there whole or not at all.
 */
bool
NvwalCreateFile(const char *path, const void *data, size_t length, NvwalError *err)
{
	char temporary[MAXPGPATH];
	int fd;
	bool ok;

	snprintf(temporary, sizeof(temporary), "%s.tmp", path);
	fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, pg_file_create_mode);
	if (fd < 0)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not create file \"%s\": %m", temporary);

	/* The contents must be durable before the name is. */
	ok = NvwalWriteFile(fd, temporary, data, length, 0, err) && NvwalSyncFile(fd, temporary, err);
	close(fd);
	if (ok && rename(temporary, path) != 0)
		ok = NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not rename file \"%s\" to \"%s\": %m",
					   temporary, path);
	if (!ok)
		unlink(temporary);

	/* The name must be durable before the caller does anything that relies on the file. */
	return ok && NvwalSyncParent(path, err);
}

/* Make sure, durably, that there is no such file. */
bool
NvwalRemoveFile(const char *path, NvwalError *err)
{
	if (unlink(path) != 0 && errno != ENOENT)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not remove file \"%s\": %m", path);
	return NvwalSyncParent(path, err);
}

/* Read up to "length" bytes.  Returns how many there were, or -1. */
ssize_t
NvwalReadFile(const char *path, void *buffer, size_t length, off_t offset, NvwalError *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? -1 : pg_pread(fd, buffer, length, offset);

	if (got < 0)
		NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not read file \"%s\": %m", path);
	if (fd >= 0)
		close(fd);
	return got;
}

/* Take an exclusive flock.  On failure, errno is EWOULDBLOCK if someone else has one. */
bool
NvwalLockFile(int fd)
{
	for (int attempt = 1; flock(fd, LOCK_EX | LOCK_NB) != 0; attempt++)
	{
		if (errno != EWOULDBLOCK || attempt == NVWAL_LOCK_ATTEMPTS)
			return false;
		pg_usleep(NVWAL_LOCK_RETRY_USEC);
	}
	return true;
}
