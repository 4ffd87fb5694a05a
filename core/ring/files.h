/*
 * files.h
 *	  Durable operations on ordinary files.
 *
 * PostgreSQL's equivalents log or exit, and skip their work under fsync = off.
 * These never skip it: once the ring lets go of some WAL, the file is its only
 * copy.
 */
#ifndef NVWAL_FILES_H
#define NVWAL_FILES_H

#include "core/ring/error.h"

/* A process that was just killed keeps its lock for a moment. */
#define NVWAL_LOCK_ATTEMPTS 100
#define NVWAL_LOCK_RETRY_USEC 10000L

extern bool NvwalWriteFile(int fd, const char *path, const void *data, size_t length, off_t offset,
						   NvwalError *err);
extern bool NvwalSyncFile(int fd, const char *path, NvwalError *err);
extern bool NvwalSyncParent(const char *path, NvwalError *err);
extern bool NvwalCreateFile(const char *path, const void *data, size_t length, NvwalError *err);
extern bool NvwalRemoveFile(const char *path, NvwalError *err);
extern ssize_t NvwalReadFile(const char *path, void *buffer, size_t length, off_t offset,
							 NvwalError *err);
extern bool NvwalLockFile(int fd);

#endif /* NVWAL_FILES_H */
