/*
 * copy.c
 *	  libpmem's copy, made of the flush and the fence that each simulator replaces.
 */
#include "c.h"

#include <libpmem.h>

void *
pmem_memcpy(void *pmemdest, const void *src, size_t len, unsigned flags)
{
	memcpy(pmemdest, src, len);
	if (!(flags & PMEM_F_MEM_NOFLUSH))
		pmem_flush(pmemdest, len);
	if (!(flags & (PMEM_F_MEM_NOFLUSH | PMEM_F_MEM_NODRAIN)))
		pmem_drain();
	return pmemdest;
}
