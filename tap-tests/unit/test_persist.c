/*
 * test_persist.c
 *	  That persist.c asks libpmem for what the simulators do in its place.
 */
#include "postgres_fe.h"

#include <libpmem.h>

#include "core/ring/persist.h"
#include "tap-tests/unit/tap.h"

static unsigned copy_flags;

void *
pmem_memcpy(void *pmemdest, const void *src, size_t len, unsigned flags)
{
	copy_flags = flags;
	return pmemdest;
}

int
main(void)
{
	char line[NVWAL_CACHE_LINE] = "";

	ok(NvwalPmem.flush_lines == pmem_flush, "a flush is libpmem's");
	ok(NvwalPmem.fence == pmem_drain, "so is a fence");
	ok(NvwalPmem.sync_pages == pmem_msync, "and the sync of an ordinary file");

	NvwalPmem.copy_lines(line, "", 1);
	is(copy_flags, PMEM_F_MEM_NONTEMPORAL | PMEM_F_MEM_NODRAIN, "a copy lacks only its fence");
	return done_testing();
}
