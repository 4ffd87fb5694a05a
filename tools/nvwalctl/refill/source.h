/*
 * source.h
 *	  Somewhere that WAL can be read from: a server, or a folder of segments.
 *
 * The directory that is being refilled is read as a folder too.  Each source
 * keeps one segment in memory, however much WAL there is.
 */
#ifndef REFILL_SOURCE_H
#define REFILL_SOURCE_H

#include "access/xlog_internal.h"
#include "access/xlogreader.h"
#include "catalog/pg_control.h"
#include "core/ring/ring.h"
#include "tools/nvwalctl/history.h"

#define NO_SEGMENT PG_UINT64_MAX

typedef struct Source Source;

/*
 * At remote_write, a standby without a ring confirms WAL that is only in its kernel's
 * cache.  A reboot takes that without a trace, and a memory primary has no other copy.
 */
typedef enum Custody
{
	CUSTODY_UNKNOWN,  /* a folder that does not show who filled it */
	CUSTODY_SURE,	  /* it would know of a loss, or has been running since it streamed */
	CUSTODY_DOUBTFUL, /* it has no ring, and may have rebooted */
} Custody;

/* Each of these ends in Fail() if the source cannot be read. */
typedef struct SourceMethods
{
	const char *kind;

	/* Read what there is of a segment into source->bytes, and return its length. */
	size_t (*fetch)(Source *source, XLogSegNo segno);

	/* A segment after "segno" that is worth looking at, or NO_SEGMENT */
	XLogSegNo (*next_segment)(Source *source, XLogSegNo segno);

	/* The text of a timeline's history file, or NULL */
	char *(*history_file)(Source *source, TimeLineID timeline);
} SourceMethods;

struct Source
{
	const SourceMethods *methods;
	void *private_data;
	const ControlFileData *control; /* of the directory that is being refilled */

	/* What it says about itself */
	const char *label;	  /* for messages: it holds no password */
	const char *identity; /* equal for two ways to name one source */
	const char *name;	  /* as a standby, or NULL if that is unknown */
	History history;
	bool is_primary; /* a running one */
	bool has_forgotten;
	Custody custody;

	/* If it may hold more WAL than it gives: why, and what to do about that */
	const char *doubt;
	XLogRecPtr withholds_up_to; /* invalid if we merely cannot tell */

	/* The segment in memory, with zeros after its length */
	char *bytes;
	XLogSegNo segno;
	size_t length;

	/* Only for survey.c */
	XLogReaderState *reader;
	XLogRecPtr absent_until;
	XLogRecPtr end; /* of the last record that it had, or invalid */
};

static inline uint32
SegmentSize(const Source *source)
{
	return source->control->xlog_seg_size;
}

/* source.c */
extern Source *NewSource(const SourceMethods *methods, const ControlFileData *control);
extern void RequireSameCluster(const Source *source, uint64 system_identifier);
extern char *SourceSegment(Source *source, XLogSegNo segno);
extern XLogPageHeader SourcePage(Source *source, XLogRecPtr position);
extern XLogReaderState *NewReader(const Source *source, XLogPageReadCB read_page, void *data);
extern int CopyPage(Source *source, XLogRecPtr page, char *buffer);
extern bool ReadRecordAt(XLogReaderState *reader, XLogRecPtr position);
extern XLogRecPtr RecordInSegment(Source *source, XLogRecPtr from);
extern XLogRecPtr RecordBeyond(Source *source, XLogRecPtr from);
extern void ShowProgress(const char *activity, XLogRecPtr position);

/* folder.c */
extern Source *OpenFolder(const char *path, const Source *own);
extern Source *OpenOwnWal(const char *wal_path, const ControlFileData *control, bool standby,
						  const NvwalRing *ring);
extern void ReadFilesOnly(Source *own);

/* server.c */
extern Source *OpenServer(const char *connection_string, int number, const Source *own);

#endif /* REFILL_SOURCE_H */
