/*
 * persist.h
 *	  Making stores to a medium durable.
 *
 * Every local flush and fence goes through the functions here.  A store is
 * durable once it has been flushed, or made by NvwalCopy(), and the same process
 * has then called NvwalFence().  It may become durable sooner.
 *
 * They fail only on an ordinary file, where flushing is msync.  In a memory ring
 * a store is as durable as it will get once it is made, so they only keep order.
 */
#ifndef NVWAL_PERSIST_H
#define NVWAL_PERSIST_H

#include "core/ring/medium.h"

/* All that the ring asks of a library for persistent memory */
typedef struct NvwalPmemOps
{
	/* What every commit uses.  The first two are not complete until the third. */
	void (*flush_lines)(const void *address, size_t length);
	void (*copy_lines)(void *destination, const void *source, size_t length);
	void (*fence)(void);

	/* As msync(MS_SYNC), at any address */
	int (*sync_pages)(const void *address, size_t length);

	/* Refuse whatever would make the library skip its flushes. */
	bool (*check_environment)(NvwalError *err);

	/* Map all of a file or device; or NULL.  *is_pmem says that flush_lines is enough for it. */
	char *(*map)(const char *path, size_t *length, bool *is_pmem, NvwalError *err);
	void (*unmap)(char *base, size_t length);

	/* For health.c.  Where the platform cannot tell, these return zeros and false. */
	NvwalShutdowns (*count_shutdowns)(int fd);
	bool (*has_bad_block)(int fd, size_t offset, size_t length, bool about_to_load);

	/* For nvwalctl check: does the platform save the CPU's caches when power fails? */
	bool (*saves_caches)(void);
} NvwalPmemOps;

/*
 * persist.c fills this in.  It is not const, so that the power-cut simulators
 * can put their own functions there before a ring is opened.  A call through it
 * costs what a call through the dynamic linker's table would.
 */
extern PGDLLIMPORT NvwalPmemOps NvwalPmem;

static inline bool
NvwalFlush(const NvwalMedium *medium, const void *address, size_t length, NvwalError *err)
{
	if (medium->kind == NVWAL_MEDIUM_MEMORY)
		return true;
	if (medium->kind != NVWAL_MEDIUM_FILE)
		NvwalPmem.flush_lines(address, length);
	else if (NvwalPmem.sync_pages(address, length) != 0)
		return NvwalFail(err, NVWAL_ERROR_SYNC, "could not msync ring \"%s\": %m", medium->path);
	return true;
}

static inline bool
NvwalCopy(const NvwalMedium *medium, void *destination, const void *source, size_t length,
		  NvwalError *err)
{
	if (medium->kind == NVWAL_MEDIUM_FILE || medium->kind == NVWAL_MEDIUM_MEMORY)
		return NvwalFlush(medium, memcpy(destination, source, length), length, err);

	NvwalPmem.copy_lines(destination, source, length);
	return true;
}

static inline void
NvwalFence(const NvwalMedium *medium)
{
	if (medium->kind == NVWAL_MEDIUM_MEMORY)
		__atomic_thread_fence(__ATOMIC_RELEASE);
	else if (medium->kind != NVWAL_MEDIUM_FILE)
		NvwalPmem.fence();
}

static inline bool
NvwalPersist(const NvwalMedium *medium, const void *address, size_t length, NvwalError *err)
{
	if (!NvwalFlush(medium, address, length, err))
		return false;
	NvwalFence(medium);
	return true;
}

#endif /* NVWAL_PERSIST_H */
