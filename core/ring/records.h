/*
 * records.h
 *	  WAL that a sender has made durable in the ring without our help.
 */
#ifndef NVWAL_RECORDS_H
#define NVWAL_RECORDS_H

#include "core/ring/ring.h"

/* The page lies just below the data area, so that one region covers both. */
static inline char *
NvwalRingRecords(const NvwalRing *ring)
{
	return NvwalRingData(ring) - NVWAL_RECORD_PAGE;
}

/* The record for the WAL in [start, end), when all below "flushed" is durable */
static inline NvwalRecord
NvwalMakeRecord(XLogRecPtr flushed, XLogRecPtr start, XLogRecPtr end, const char *wal)
{
	NvwalRecord record = {flushed, start, end, NvwalChecksum(wal, end - start)};

	record.crc = NvwalChecksum(&record, offsetof(NvwalRecord, crc));
	return record;
}

extern bool NvwalRingAcceptRecords(const NvwalRing *ring, NvwalError *err);
extern XLogRecPtr NvwalRecordsReach(const NvwalRing *ring, XLogRecPtr durable);
extern XLogRecPtr NvwalRecordsEnd(const NvwalRing *ring, XLogRecPtr durable);
extern XLogRecPtr NvwalRingReceived(const NvwalRing *ring, TimeLineID timeline);
extern bool NvwalRingCollect(const NvwalRing *ring, NvwalError *err);

#endif /* NVWAL_RECORDS_H */
