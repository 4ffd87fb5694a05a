/*
 * records.c
 *	  WAL that a sender has made durable in the ring without our help.
 *
 * With RDMA's direct write, the sender writes a batch of WAL and a record of it,
 * flushes once, and counts the batch as acknowledged.  Until that flush the
 * bytes become durable in any order, which is why the record has their checksum.
 *
 * Batch n has slot n mod NVWAL_RECORD_SLOTS, and at most half that many batches
 * are unflushed.  So the record of the last flushed batch is never being
 * overwritten, nor are those between it and the position that it calls flushed.
 *
 * Records come from another machine, and any that makes no sense is ignored.
 */
#include "c.h"

#include "core/ring/header.h"
#include "core/ring/persist.h"
#include "core/ring/records.h"

/* Let records count, in a standby's ring that has just been rebased. */
bool
NvwalRingAcceptRecords(const NvwalRing *ring, NvwalError *err)
{
	NvwalState state = ring->shared->state;

	Assert(state.timeline != 0 && !(state.flags & NVWAL_PRIMARY));
	state.flags |= NVWAL_RECORDS;
	memset(NvwalRingRecords(ring), 0, NVWAL_RECORD_PAGE);

	/* An earlier stream's records must be gone before the state vouches for any. */
	return NvwalPersist(&ring->medium, NvwalRingRecords(ring), NVWAL_RECORD_PAGE, err) &&
		NvwalRingSetState(ring, &state, err);
}

/* Copy the records that count, since a sender may be replacing them. */
static int
read_records(const NvwalRing *ring, NvwalRecord *records)
{
	int count = 0;

	if (!(__atomic_load_n(&ring->shared->state.flags, __ATOMIC_ACQUIRE) & NVWAL_RECORDS))
		return 0;
	for (size_t slot = 0; slot < NVWAL_RECORD_SLOTS; slot++)
	{
		NvwalRecord *record = &records[count];

		memcpy(record, NvwalRingRecords(ring) + slot * NVWAL_CACHE_LINE, sizeof(*record));
		if (record->crc == NvwalChecksum(record, offsetof(NvwalRecord, crc)) &&
			record->flushed <= record->start && record->start < record->end &&
			record->end <= NvwalRingLimit(ring))
			count++;
	}
	return count;
}

static bool
has_wal(const NvwalRing *ring, const NvwalRecord *record)
{
	size_t first = NvwalSpan(ring->capacity, record->start, record->end);
	pg_crc32c crc;

	/* A reader without a lock may have slept while the ring moved on. */
	if (record->end - record->start > ring->capacity)
		return false;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, NvwalRingAddress(ring, record->start), first);
	COMP_CRC32C(crc, NvwalRingData(ring), record->end - record->start - first);
	FIN_CRC32C(crc);
	return crc == record->wal_crc;
}

/* How far NvwalRecordsEnd() may look.  This reads no WAL. */
XLogRecPtr
NvwalRecordsReach(const NvwalRing *ring, XLogRecPtr durable)
{
	NvwalRecord records[NVWAL_RECORD_SLOTS];
	int count = read_records(ring, records);

	for (int i = 0; i < count; i++)
		durable = Max(durable, records[i].end);
	return durable;
}

/* Where the ring's WAL ends, given that it reaches "durable". */
XLogRecPtr
NvwalRecordsEnd(const NvwalRing *ring, XLogRecPtr durable)
{
	NvwalRecord records[NVWAL_RECORD_SLOTS];
	int count = read_records(ring, records);
	XLogRecPtr end = durable;
	XLogRecPtr before;

	for (int i = 0; i < count; i++)
		end = Max(end, records[i].flushed);
	do
	{
		before = end;
		for (int i = 0; i < count; i++)
		{
			if (records[i].start == end && has_wal(ring, &records[i]))
				end = records[i].end;
		}
	} while (end != before);
	return end;
}

/*
 * Where the WAL ends that the ring holds of "timeline", or InvalidXLogRecPtr if
 * it holds none.  This needs no lock, and includes all that a sender had
 * acknowledged before the call.
 */
XLogRecPtr
NvwalRingReceived(const NvwalRing *ring, TimeLineID timeline)
{
	uint64 generation = __atomic_load_n(&ring->shared->generation, __ATOMIC_ACQUIRE);
	XLogRecPtr end;

	if (timeline == 0 || NvwalRingTimeline(ring) != timeline)
		return InvalidXLogRecPtr;
	end = NvwalRecordsEnd(ring, NvwalRingDurable(ring));

	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return __atomic_load_n(&ring->shared->generation, __ATOMIC_ACQUIRE) == generation
		? end
		: InvalidXLogRecPtr;
}

/*
 * Raise the durable position to the end of the recorded WAL.  The sender must
 * have been cut off, or it could acknowledge more.
 */
bool
NvwalRingCollect(const NvwalRing *ring, NvwalError *err)
{
	/* NvwalRingLoad() publishes the end of the records, so ask the header. */
	XLogRecPtr start = NvwalRingHeader(ring)->durable;
	XLogRecPtr end = NvwalRecordsEnd(ring, start);

	/* The last batches must be durable before the position, and may not have been flushed. */
	return end == start ||
		(NvwalRingFlushRange(ring, start, end, err) && NvwalRingAdvance(ring, end, err));
}
