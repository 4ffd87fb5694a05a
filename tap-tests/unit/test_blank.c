/*
 * test_blank.c
 *	  Telling whether a device of a terabyte is blank.  Untouched memory stands in for it.
 */
#include "postgres_fe.h"

#include <sys/mman.h>

#include "core/ring/header.h"
#include "tap-tests/unit/tap.h"

#define GB (1024 * NVWAL_MB)
#define LENGTH (1024 * GB)

static NvwalShared shared;
static NvwalRing ring = {
	.medium = {.fd = -1, .is_device = true, .kind = NVWAL_MEDIUM_EMULATED, .length = LENGTH},
	.shared = &shared,
};

/* Is it blank with these bytes set, and only these? */
static bool
is_blank_with(size_t offset, size_t length)
{
	char *page = ring.medium.base + TYPEALIGN_DOWN(NVWAL_HEADER_PAGE, offset);
	NvwalError err;
	bool found;
	bool blank;

	mprotect(page, ring.medium.base + offset + length - page, PROT_READ | PROT_WRITE);
	memset(ring.medium.base + offset, 1, length);
	blank = NvwalRingLoad(&ring, &found, &err) && !found;
	memset(ring.medium.base + offset, 0, length);
	return blank;
}

int
main(void)
{
	ring.medium.base = mmap(NULL, LENGTH, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (ring.medium.base == MAP_FAILED)
		return 2;

	ok(!is_blank_with(GB + NVWAL_MB, 1), "a byte within a ring of the default size is found");
	ok(!is_blank_with(LENGTH - 1, 1), "so is one at the end, where volume managers write");
	ok(!is_blank_with(500 * GB, 257 * NVWAL_MB), "and a large stretch anywhere");

	/* To read this would end the test. */
	mprotect(ring.medium.base + LENGTH - 200 * NVWAL_MB, 100 * NVWAL_MB, PROT_NONE);
	ok(is_blank_with(0, 0), "zeros are blank, without being read whole");
	return done_testing();
}
