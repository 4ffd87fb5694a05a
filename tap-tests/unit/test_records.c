/*
 * test_records.c
 *	  What the records of direct write add to a ring, and that bad ones add nothing.
 */
#include "postgres_fe.h"

#include "core/ring/header.h"
#include "core/ring/records.h"
#include "tap-tests/mock/ring.h"
#include "tap-tests/unit/tap.h"

/* Just before a wrap, and not on a page boundary */
#define BASE (6 * MOCK_CAPACITY - 150)
#define LIMIT (BASE - BASE % XLOG_BLCKSZ + MOCK_CAPACITY)

static NvwalRing *ring;
static NvwalError err;

static void
begin(void)
{
	ring = ResetMockRing(BASE);
	must(NvwalRingAcceptRecords(ring, &err), &err);
}

/* A record whose checksum fits the ring's bytes, however often that takes it around */
static NvwalRecord
record_of(XLogRecPtr flushed, XLogRecPtr start, XLogRecPtr end)
{
	NvwalRecord record = {flushed, start, end};

	INIT_CRC32C(record.wal_crc);
	for (size_t span; start < end && end - start <= 2 * MOCK_CAPACITY; start += span)
	{
		span = NvwalSpan(MOCK_CAPACITY, start, end);
		COMP_CRC32C(record.wal_crc, NvwalRingAddress(ring, start), span);
	}
	FIN_CRC32C(record.wal_crc);
	return record;
}

static XLogRecPtr
loaded_end(void)
{
	bool found;

	must(NvwalRingLoad(ring, &found, &err) && found, &err);
	return NvwalRingDurable(ring);
}

/* Rings on disk and released senders have these very bytes. */
static void
test_bytes(void)
{
	NvwalRecord record = NvwalMakeRecord(0x0102, 0x0304, 0x030d, "123456789");

	ok(memcmp(&record,
			  "\x02\x01\0\0\0\0\0\0"
			  "\x04\x03\0\0\0\0\0\0"
			  "\x0d\x03\0\0\0\0\0\0"
			  "\x83\x92\x06\xe3"
			  "\x51\x67\xf3\x20",
			  sizeof(record)) == 0,
	   "a record has the bytes of format 1, on a little-endian machine");
	is(NvwalRingRecords(ring) - ring->medium.base, 2093056, "the records lie at 2MB - 4kB");
	is(NVWAL_RECORD_SLOTS, 16, "in 16 slots");
	is(ring->shared->state.flags, 0x05, "under the flag 0x04");
}

static void
test_chain(void)
{
	begin();
	PutRecord(15, record_of(0, BASE, BASE + 100));
	PutRecord(0, record_of(0, BASE + 100, BASE + 200));
	PutRecord(2, record_of(0, BASE + 300, BASE + 400));
	is(NvwalRingReceived(ring, 1), BASE + 200, "records count across a wrap, up to a gap");
	is(NvwalRingReceived(ring, 2), InvalidXLogRecPtr, "but not for another timeline");
	is(loaded_end(), BASE + 200, "loading finds the same end");
	is(NvwalRingHeader(ring)->durable, BASE, "and leaves the header alone");

	PutRecord(1, record_of(0, BASE + 200, BASE + 300));
	(*NvwalRingAddress(ring, BASE + 199))++;
	is(loaded_end(), BASE + 100, "a batch with a wrong byte ends the WAL");

	PutRecord(3, record_of(BASE + 200, BASE + 400, BASE + 500));
	is(loaded_end(), BASE + 500, "what a record calls flushed needs no checksum");
	must(NvwalRingCollect(ring, &err), &err);
	is(NvwalRingHeader(ring)->durable, BASE + 500, "collecting brings the header up to date");

	PutRecord(4, record_of(0, BASE + 500, LIMIT));
	is(loaded_end(), LIMIT, "a batch may end at the limit");
}

static void
test_impossible_records(void)
{
	static const struct
	{
		const char *what;
		XLogRecPtr flushed, start, end;
	} cases[] = {
		{"that ends beyond the limit", 0, BASE, LIMIT + 1},
		{"that is longer than the ring", 0, BASE, BASE + MOCK_CAPACITY + 1},
		{"that ends at the last position", 0, BASE, PG_UINT64_MAX},
		{"that ends before it starts", 0, BASE, BASE - 1},
		{"that is empty", BASE + 1, BASE + 1, BASE + 1},
		{"that starts below durable", 0, BASE - 1, BASE + 100},
		{"that starts at zero", 0, 0, BASE + 100},
		{"of the lap before", BASE - MOCK_CAPACITY, BASE - MOCK_CAPACITY, BASE - MOCK_CAPACITY + 9},
		{"of the next lap", LIMIT, LIMIT, LIMIT + 100},
		{"that calls its own WAL flushed", BASE + 50, BASE, BASE + 100},
		{"that calls everything flushed", PG_UINT64_MAX, BASE, BASE + 100},
	};

	for (size_t i = 0; i < lengthof(cases); i++)
	{
		begin();
		PutRecord(0, record_of(cases[i].flushed, cases[i].start, cases[i].end));
		ok(loaded_end() == BASE && NvwalRingCollect(ring, &err) &&
			   NvwalRingHeader(ring)->durable == BASE,
		   "a record %s is ignored", cases[i].what);
	}
}

static void
test_damaged_record(void)
{
	int counted = 0;

	begin();
	PutRecord(0, record_of(BASE + 100, BASE + 100, BASE + 200));
	for (size_t bit = 0; bit < 8 * sizeof(NvwalRecord); bit++)
	{
		uint8 *byte = (uint8 *) NvwalRingRecords(ring) + bit / 8;

		*byte ^= 1 << bit % 8;
		counted += loaded_end() != BASE;
		*byte ^= 1 << bit % 8;
	}
	is(counted, 0, "a record with any one bit changed is ignored");
	is(loaded_end(), BASE + 200, "and counts when it is whole");
}

static void
test_flag(void)
{
	NvwalState state;
	bool found;

	ring = ResetMockRing(BASE);
	PutRecord(0, record_of(0, BASE, BASE + 100));
	is(loaded_end(), BASE, "records do not count until the ring accepts them");
	must(NvwalRingAcceptRecords(ring, &err), &err);
	is(loaded_end(), BASE, "nor do those from before that");
	must(NvwalRingDeactivate(ring, &err), &err);
	is(ring->shared->state.flags & NVWAL_RECORDS, 0, "an empty ring accepts none");

	state = ring->shared->state;
	state.flags |= NVWAL_RECORDS;
	must(NvwalRingSetState(ring, &state, &err), &err);
	ok(!NvwalRingLoad(ring, &found, &err) && err.kind == NVWAL_ERROR_DAMAGED,
	   "one that says it does is damaged");

	begin();
	state = ring->shared->state;
	state.flags |= NVWAL_PRIMARY;
	must(NvwalRingSetState(ring, &state, &err), &err);
	ok(!NvwalRingLoad(ring, &found, &err) && err.kind == NVWAL_ERROR_DAMAGED,
	   "and so is a primary's");
}

int
main(void)
{
	begin();
	for (size_t i = 0; i < MOCK_CAPACITY; i++)
		NvwalRingData(ring)[i] = (char) (1 + i % 251);

	test_bytes();
	test_chain();
	test_impossible_records();
	test_damaged_record();
	test_flag();
	return done_testing();
}
