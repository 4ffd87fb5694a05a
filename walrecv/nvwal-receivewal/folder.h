/*
 * folder.h
 *	  The folder's files, in pg_receivewal's layout.
 */
#ifndef NVWAL_RECEIVEWAL_FOLDER_H
#define NVWAL_RECEIVEWAL_FOLDER_H

#include "core/ring/error.h"
#include "access/xlogdefs.h"

#define PARTIAL_SUFFIX ".partial"

/* For a server that no longer has WAL that it once sent */
#define LOST_WAL_DETAIL "The server has lost WAL, or was put back to an earlier state."
#define LOST_WAL_HINT \
	"To get those commits back, restore a base backup with this directory.  To go on without them, use an empty directory and take a new base backup."

/*
 * An archiver may take a file from under any step, even a temporary one.  So a
 * step that finds its file gone is evaluated again, twice at most.
 */
#define DESPITE_SWEEPS(step, err) \
	((step) || ((err)->errnum == ENOENT && ((step) || ((err)->errnum == ENOENT && (step)))))

/* The names that a segment's file may have */
typedef enum FileKind
{
	FILE_PARTIAL,
	FILE_FINISHED,
	FILE_GZIP,
	FILE_LZ4,
	FILE_GZIP_PARTIAL,
	FILE_LZ4_PARTIAL,

	/* Only an archiver makes these.  They are its own, but can be read. */
	FILE_PARTIAL_GZIP,
	FILE_PARTIAL_LZ4,
	FILE_KINDS,
} FileKind;

#define OWN_FILE_KINDS FILE_PARTIAL_GZIP

typedef struct Segment
{
	TimeLineID timeline; /* 0 for no segment */
	XLogRecPtr start;
	size_t size;
} Segment;

/* What a file was found to hold */
typedef struct Contents
{
	char *wal;	  /* a segment's size, filled up with zeros; the caller frees it */
	size_t sound; /* how much of that is the segment's WAL */
	bool whole;	  /* it is all there, under the name of a finished segment */
} Contents;

typedef void (*FileVisitor)(const Segment *segment, FileKind kind, const char *path, void *context);

extern void LockFolder(void);
extern bool FindFile(const Segment *segment, FileKind kind, char *path);
extern void VisitFiles(size_t segment_size, FileVisitor visit, void *context);
extern Segment NewestSegment(size_t segment_size);
extern Contents ReadContents(const Segment *segment, FileKind kind);
extern Contents BestContents(const Segment *segment);

#endif /* NVWAL_RECEIVEWAL_FOLDER_H */
