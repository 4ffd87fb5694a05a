/*
 * persist.c
 *	  Flushes and fences, through libpmem.
 */
#include "c.h"

#include <libpmem.h>

#include "core/ring/persist.h"

bool
NvwalFlush(const NvwalMedium *medium, const void *address, size_t length, NvwalError *err)
{
	if (medium->kind != NVWAL_MEDIUM_FILE)
		pmem_flush(address, length);
	else if (pmem_msync(address, length) != 0)
		return NvwalFail(err, NVWAL_ERROR_SYNC, "could not msync ring \"%s\": %m", medium->path);
	return true;
}

/* Copy past the caches: nobody is about to read these bytes on this CPU. */
bool
NvwalCopy(const NvwalMedium *medium, void *destination, const void *source, size_t length,
		  NvwalError *err)
{
	if (medium->kind == NVWAL_MEDIUM_FILE)
		return NvwalFlush(medium, memcpy(destination, source, length), length, err);

	pmem_memcpy(destination, source, length, PMEM_F_MEM_NONTEMPORAL | PMEM_F_MEM_NODRAIN);
	return true;
}

void
NvwalFence(const NvwalMedium *medium)
{
	if (medium->kind != NVWAL_MEDIUM_FILE)
		pmem_drain();
}
