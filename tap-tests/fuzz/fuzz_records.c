/*
 * fuzz_records.c
 *	  Whatever a sender puts on the record page, the ring loads and stays in bounds.
 *
 * The input is the ring's position, and then for each slot three positions and a
 * byte of options.
 */
#include "postgres_fe.h"

#include "core/ring/header.h"
#include "core/ring/records.h"
#include "tap-tests/fuzz/fuzz.h"
#include "tap-tests/mock/ring.h"

#define RIGHT_WAL_CHECKSUM 0x01
#define WRONG_OWN_CHECKSUM 0x02

static const char wal[MOCK_CAPACITY]; /* as the ring's: zeros */

/* Returns the furthest position that a record may justify. */
static XLogRecPtr
fill_records(const NvwalRing *ring, const uint8 *data, size_t size)
{
	XLogRecPtr base = NvwalRingDurable(ring);
	XLogRecPtr furthest = base;

	for (int slot = 0; slot < NVWAL_RECORD_SLOTS && size > 0; slot++)
	{
		NvwalRecord record = {0};
		uint8 options = 0;

		record.flushed = take_position(&data, &size, base);
		record.start = take_position(&data, &size, base);
		record.end = take_position(&data, &size, base);
		take(&data, &size, &options, 1);

		record.wal_crc = NvwalChecksum(wal, Min(record.end - record.start, sizeof(wal))) +
			!(options & RIGHT_WAL_CHECKSUM);
		PutRecord(slot, record);
		if (options & WRONG_OWN_CHECKSUM)
			NvwalRingRecords(ring)[(size_t) slot * NVWAL_CACHE_LINE + offsetof(NvwalRecord, crc)] ^=
				1;
		else
			furthest = Max(furthest, (options & RIGHT_WAL_CHECKSUM) ? record.end : record.flushed);
	}
	return furthest;
}

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	XLogRecPtr base = take_position(&data, &size, 0);
	NvwalRing *ring = ResetMockRing(base);
	NvwalError err;
	XLogRecPtr furthest;
	XLogRecPtr end;
	bool found;

	REQUIRE(NvwalRingAcceptRecords(ring, &err));
	furthest = fill_records(ring, data, size);
	if (!NvwalRingLoad(ring, &found, &err))
	{
		REQUIRE(base > PG_UINT64_MAX - MOCK_CAPACITY);
		return 0;
	}

	end = NvwalRingDurable(ring);
	REQUIRE(found && base <= end && end <= furthest && end <= NvwalRingLimit(ring));
	REQUIRE(NvwalRingHeader(ring)->durable == base);
	REQUIRE(NvwalRingCollect(ring, &err));
	REQUIRE(NvwalRingHeader(ring)->durable == end && NvwalRingReceived(ring, 1) == end);
	return 0;
}
