/*
 * format.h
 *	  The ring as it lies on its medium: format 1.
 *
 *	  offset	  contents
 *	  0			  magic number and format version
 *	  2kB		  on a DAX device, a lock; it means nothing after a reboot
 *	  4kB, 8kB	  two copies of the state
 *	  12kB		  durable
 *	  16kB		  drained, and two seams
 *	  20kB		  a note of the last drain that failed; only for people
 *	  24kB		  the window of a memory ring; nothing after a crash depends on it
 *	  2MB - 4kB	  records of batches, which a sender writes over RDMA
 *	  2MB		  the data area, where the byte at an LSN lies at LSN mod capacity
 *
 * Numbers are in the machine's byte order, as they are in WAL.  The medium is
 * assumed to store an aligned 8-byte word whole or not at all, and to keep
 * stores in no order unless they are flushed and fenced.
 *
 * While the state names a timeline the ring is "active" and holds exactly the
 * WAL in [drained, durable) of that timeline, with
 *
 *	  drained <= durable <= drained + capacity
 *
 * Otherwise it holds nothing, and the positions and seams mean nothing.  Under
 * the flag NVWAL_RECORDS, durable lags and the batches' records say where the
 * WAL ends.
 *
 * Released rings must keep opening: never move or reuse a field.  Unused bytes
 * are zero.  A new flag makes older releases refuse the ring.
 */
#ifndef NVWAL_FORMAT_H
#define NVWAL_FORMAT_H

#include "access/xlogdefs.h"
#include "port/pg_crc32c.h"

#define NVWAL_FORMAT_VERSION 1

/* "NVWALRNG" in a little-endian dump */
#define NVWAL_MAGIC UINT64CONST(0x474e524c4157564e)
/* "NVWALNEW": being made, or given up.  It holds nothing and may be reused. */
#define NVWAL_MAGIC_UNFINISHED UINT64CONST(0x57454e4c4157564e)

#define NVWAL_MB ((uint64) 1024 * 1024)
#define NVWAL_MIN_SIZE_MB 2
#define NVWAL_MAX_SIZE_MB (16 * 1024 * 1024)
#define NVWAL_DEFAULT_SIZE_MB 1024

/* One huge page, so that the data area is aligned for them. */
#define NVWAL_HEADER_SIZE (2 * NVWAL_MB)
#define NVWAL_HEADER_PAGE ((size_t) 4096)
#define NVWAL_CACHE_LINE 64

#define NVWAL_TOKEN_SIZE 16
#define NVWAL_OWNER_SIZE 1024

/* NvwalState.flags */
#define NVWAL_IN_USE 0x01  /* a directory may depend on the ring; else it is clean */
#define NVWAL_PRIMARY 0x02 /* the WAL was made here, so none lies beyond durable */
#define NVWAL_RECORDS 0x04 /* batches' records count; see records.c */
#define NVWAL_KNOWN_FLAGS (NVWAL_IN_USE | NVWAL_PRIMARY | NVWAL_RECORDS)

/* Tells a file from a copy of it. */
typedef struct NvwalFileId
{
	uint64 inode;
	uint64 birth_ns; /* 0 if the file system does not say */
} NvwalFileId;

/* How often a device has lost power without saving what was flushed to it. */
typedef struct NvwalShutdowns
{
	uint64 device; /* a hash of its modules' identifiers; 0 if it does not count */
	uint64 count;
} NvwalShutdowns;

/*
 * Where the ring meets pg_wal: a position, and the checksum of a sample of the
 * WAL just below it.  A pg_wal that lacks the sample is not the one that the
 * ring continues.
 */
typedef struct NvwalSeam
{
	XLogRecPtr position;
	uint64 generation;
	XLogRecPtr sample_start;
	TimeLineID timeline;
	uint32 sample_length; /* 0 if there is no sample */
	pg_crc32c sample_crc;
	pg_crc32c crc; /* of all the above */
} NvwalSeam;

#define NVWAL_MAX_SAMPLE 512

/* Everything that changes rarely.  It is replaced as a whole. */
typedef struct NvwalState
{
	uint64 sequence; /* the higher of two valid copies counts */
	uint64 system_identifier;
	uint64 capacity;   /* of the data area, in bytes */
	uint64 generation; /* raised whenever the ring is activated */
	uint32 segment_size;
	uint32 flags;
	TimeLineID timeline; /* 0 unless active */
	uint32 padding;
	uint8 token[NVWAL_TOKEN_SIZE]; /* equals the marker's */
	NvwalFileId file;			   /* the ring's own file when it was claimed */
	NvwalSeam high_water;		   /* the most WAL that a standby has received */
	char owner[NVWAL_OWNER_SIZE];  /* the owning directory's real path */
	NvwalShutdowns shutdowns;	   /* when the ring was claimed */
	NvwalSeam primary_end;		   /* where the WAL ended when a primary let go */
	uint8 reserved[196];
	pg_crc32c crc; /* of all the above */
} NvwalState;

/* The note of the last drain that failed; see header.c. */
typedef struct NvwalTrouble
{
	int64 time;		/* a TimestampTz; 0 if there is no note */
	uint32 failing; /* no drain has succeeded since */
	char message[496];
	pg_crc32c crc; /* of all the above */
} NvwalTrouble;

/* See holder.c. */
typedef struct NvwalHolder
{
	uint64 boot;
	uint64 mutex[7];
} NvwalHolder;

/* See window.h. */
typedef struct NvwalWindow
{
	XLogRecPtr end;
	uint64 since;
} NvwalWindow;

/*
 * The positions have a page each, so that they share no cache line and msync
 * writes one without the other.
 */
typedef struct NvwalHeader
{
	uint64 magic;
	uint32 version;

	NvwalHolder holder pg_attribute_aligned(NVWAL_HEADER_PAGE / 2);

	struct
	{
		NvwalState state pg_attribute_aligned(NVWAL_HEADER_PAGE);
	} slots[2];

	XLogRecPtr durable pg_attribute_aligned(NVWAL_HEADER_PAGE);

	XLogRecPtr drained pg_attribute_aligned(NVWAL_HEADER_PAGE);
	struct
	{
		NvwalSeam seam pg_attribute_aligned(NVWAL_CACHE_LINE);
	} seams[2]; /* the one whose position equals drained counts */

	NvwalTrouble trouble pg_attribute_aligned(NVWAL_HEADER_PAGE);
	uint32 distrusted; /* the running server has seen its memory fail; for nvwalctl status */

	NvwalWindow window pg_attribute_aligned(NVWAL_HEADER_PAGE);
} NvwalHeader;

/* A batch of WAL that a sender has written.  Each slot is a cache line. */
typedef struct NvwalRecord
{
	XLogRecPtr flushed; /* all WAL below this was durable before the record was written */
	XLogRecPtr start;
	XLogRecPtr end;
	pg_crc32c wal_crc; /* of the WAL in [start, end) */
	pg_crc32c crc;	   /* of all the above */
} NvwalRecord;

#define NVWAL_RECORD_PAGE NVWAL_HEADER_PAGE
#define NVWAL_RECORD_SLOTS 16

StaticAssertDecl(sizeof(NvwalRecord) == 32, "format 1 has changed");
StaticAssertDecl(sizeof(NvwalSeam) == 40, "format 1 has changed");
StaticAssertDecl(sizeof(NvwalState) == 1400, "format 1 has changed");
StaticAssertDecl(offsetof(NvwalHeader, slots[1]) == 8192, "format 1 has changed");
StaticAssertDecl(offsetof(NvwalHeader, durable) == 12288, "format 1 has changed");
StaticAssertDecl(offsetof(NvwalHeader, seams[1]) == 16384 + 128, "format 1 has changed");

static inline pg_crc32c
NvwalChecksum(const void *data, size_t length)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, data, length);
	FIN_CRC32C(crc);
	return crc;
}

#endif /* NVWAL_FORMAT_H */
