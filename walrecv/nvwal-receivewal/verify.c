/*
 * verify.c
 *	  Telling how much of a segment is WAL.
 *
 * Neither name nor size shows that: a partial segment has the full size, and a
 * whole one may end in zeros too, after a WAL switch.  XLogReader would need the
 * neighboring segments, which an archiver has taken, and knows only this
 * release's pages.  So a record that crosses either end is checked only for its
 * page headers.
 */
#include "postgres_fe.h"

#include "access/xlog_internal.h"
#include "catalog/pg_control.h"
#include "walrecv/nvwal-receivewal/verify.h"

typedef struct Walk
{
	const char *wal;
	size_t length;
	XLogRecPtr start;
	size_t offset;
} Walk;

typedef enum Outcome
{
	GOOD,
	BAD,
	RAN_OUT,   /* nothing was wrong up to the end of the bytes */
	ABANDONED, /* a crash cut the record off, and another begins on this page */
} Outcome;

/* Step over a page's header.  "rest" is how much of a record should continue there. */
static Outcome
enter_page(Walk *walk, size_t rest)
{
	XLogPageHeaderData page;

	if (walk->length - walk->offset < sizeof(page))
		return RAN_OUT;
	memcpy(&page, walk->wal + walk->offset, sizeof(page));
	if (page.xlp_pageaddr != walk->start + walk->offset)
		return BAD;
	if (rest > 0 && (page.xlp_info & XLP_FIRST_IS_OVERWRITE_CONTRECORD))
		return ABANDONED;
	walk->offset += walk->offset == 0 ? SizeOfXLogLongPHD : SizeOfXLogShortPHD;
	return page.xlp_rem_len == rest ? GOOD : BAD;
}

/* Pass "count" of a record's "rest" bytes.  They go to "copy" and into "crc", unless NULL. */
static Outcome
take(Walk *walk, size_t count, size_t rest, char *copy, pg_crc32c *crc)
{
	for (size_t done = 0, piece; done < count; done += piece, walk->offset += piece)
	{
		Outcome outcome = walk->offset % XLOG_BLCKSZ == 0 ? enter_page(walk, rest - done) : GOOD;

		if (outcome != GOOD)
			return outcome;
		piece = Min(count - done, XLOG_BLCKSZ - walk->offset % XLOG_BLCKSZ);
		if (walk->offset + piece > walk->length)
			return RAN_OUT;
		if (copy != NULL)
			memcpy(copy + done, walk->wal + walk->offset, piece);
		if (crc != NULL)
			COMP_CRC32C(*crc, walk->wal + walk->offset, piece);
	}
	return GOOD;
}

static bool
is_switch(const XLogRecord *record)
{
	return record->xl_rmid == RM_XLOG_ID && (record->xl_info & ~XLR_INFO_MASK) == XLOG_SWITCH;
}

/* A switch accounts for the rest of its segment. */
static Outcome
pass_record(Walk *walk)
{
	Outcome outcome = walk->offset % XLOG_BLCKSZ == 0 ? enter_page(walk, 0) : GOOD;
	XLogRecord record;
	uint32 size;
	pg_crc32c crc;

	if (outcome != GOOD)
		return outcome;
	if (walk->offset + sizeof(size) > walk->length)
		return RAN_OUT;
	memcpy(&size, walk->wal + walk->offset, sizeof(size));
	if (size < SizeOfXLogRecord)
		return BAD;

	INIT_CRC32C(crc);
	outcome = take(walk, SizeOfXLogRecord, size, (char *) &record, NULL);
	if (outcome == GOOD)
		outcome = take(walk, size - SizeOfXLogRecord, size - SizeOfXLogRecord, NULL, &crc);
	if (outcome != GOOD)
		return outcome;
	COMP_CRC32C(crc, &record, offsetof(XLogRecord, xl_crc));
	FIN_CRC32C(crc);
	if (crc != record.xl_crc)
		return BAD;
	if (is_switch(&record))
		walk->offset = walk->length;
	return GOOD;
}

/* Pass the end of the previous segment's last record.  That too may be a switch. */
static Outcome
pass_continuation(Walk *walk)
{
	XLogPageHeaderData page;
	XLogRecord record = {0};
	size_t rest;
	bool ends_header;
	Outcome outcome;

	memcpy(&page, walk->wal, sizeof(page));
	rest = page.xlp_rem_len;
	ends_header = rest > 0 && rest < SizeOfXLogRecord && rest == MAXALIGN(rest);
	outcome = take(walk, rest, rest,
				   ends_header ? (char *) &record + SizeOfXLogRecord - rest : NULL, NULL);
	if (outcome == GOOD && is_switch(&record) && walk->offset + sizeof(uint32) <= walk->length &&
		memcmp(walk->wal + walk->offset, &(uint32){0}, sizeof(uint32)) == 0)
		walk->offset = walk->length;
	return outcome;
}

/*
 * Of the first "length" bytes of the segment that begins at "start", how many
 * are its WAL?  All of them if nothing is amiss; else up to the last good record.
 */
size_t
SoundLength(const char *wal, size_t length, XLogRecPtr start)
{
	Walk walk = {.wal = wal, .length = length, .start = start};
	size_t sound = 0;
	Outcome outcome;

	if (length < SizeOfXLogLongPHD)
		return 0;
	for (outcome = pass_continuation(&walk); outcome != BAD; outcome = pass_record(&walk))
	{
		sound = walk.offset = MAXALIGN(walk.offset);
		if (outcome == RAN_OUT || sound >= length)
			return length;
	}
	return sound;
}
