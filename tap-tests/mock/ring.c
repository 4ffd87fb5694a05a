/*
 * ring.c
 *	  A standby's ring in ordinary memory, with no files behind it.
 */
#include "postgres_fe.h"

#include "core/ring/header.h"
#include "core/ring/records.h"
#include "tap-tests/mock/ring.h"

#define MEDIUM_SIZE (NVWAL_HEADER_SIZE + MOCK_CAPACITY)

static NvwalShared shared;
static NvwalRing ring = {
	.medium = {.fd = -1, .length = MEDIUM_SIZE, .kind = NVWAL_MEDIUM_EMULATED},
	.shared = &shared,
};

/* Only an ordinary file can fail to flush. */
static NvwalError impossible;

/* Make the ring empty and active at "start".  Its data area stays as it is. */
NvwalRing *
ResetMockRing(XLogRecPtr start)
{
	NvwalSeam base = {.position = start, .timeline = 1};

	/* On the heap, AddressSanitizer guards both of its ends. */
	if (ring.medium.base == NULL)
		ring.medium.base = memset(aligned_alloc(NVWAL_HEADER_PAGE, MEDIUM_SIZE), 0, MEDIUM_SIZE);
	ring.medium.kind = NVWAL_MEDIUM_EMULATED;
	ring.capacity = MOCK_CAPACITY;
	shared = (NvwalShared){.state = {.capacity = MOCK_CAPACITY, .segment_size = NVWAL_MB}};

	memset(NvwalRingRecords(&ring), 0, NVWAL_RECORD_PAGE);
	memset(NvwalRingHeader(&ring), 0, sizeof(NvwalHeader));
	NvwalRingHeader(&ring)->version = NVWAL_FORMAT_VERSION;
	NvwalRingActivate(&ring, &base, false, &impossible);
	NvwalRingSeal(&ring, &impossible);
	return &ring;
}

/* Give up the durable WAL, as if it had been written to files. */
void
DrainMockRing(void)
{
	NvwalSeam seam = shared.seam;

	seam.position = NvwalRingDurable(&ring);
	NvwalRingSetDrained(&ring, &seam, &impossible);
}

/* Store a record with its own checksum made right, whatever else it says. */
void
PutRecord(int slot, NvwalRecord record)
{
	record.crc = NvwalChecksum(&record, offsetof(NvwalRecord, crc));
	memcpy(NvwalRingRecords(&ring) + (size_t) slot * NVWAL_CACHE_LINE, &record, sizeof(record));
}
