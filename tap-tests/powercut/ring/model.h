/*
 * model.h
 *	  What a server has promised about its WAL, and so what a crash must leave.
 */
#ifndef POWERCUT_MODEL_H
#define POWERCUT_MODEL_H

#include "core/ring/ring.h"
#include "core/ring/segments.h"

#define SEGMENT_SIZE (2 * NVWAL_MB)

/*
 * A stretch of WAL, up to the start of the next.  Each has bytes of its own, so
 * that WAL which was written before a crash cannot pass for what replaced it.
 */
typedef struct Era
{
	XLogRecPtr start;
	TimeLineID timeline;
	size_t salt;
} Era;

typedef struct Model
{
	Era eras[64];
	int neras;
	XLogRecPtr checkpoint;	 /* WAL below this is not needed any more */
	XLogRecPtr acknowledged; /* WAL below this must survive */
	XLogRecPtr written;		 /* no WAL lies beyond this */
	XLogRecPtr received;	 /* the most that a standby has had of this timeline */
	bool shut_down;			 /* the directory was declared a stock one */
	uint8 token[NVWAL_TOKEN_SIZE];
} Model;

extern Model model;
extern NvwalSegments pg_wal;

extern void ResetModel(void);
extern TimeLineID TimelineAt(XLogRecPtr position);
extern void GenerateWAL(char *buffer, XLogRecPtr start, size_t length);
extern XLogRecPtr ReplayFiles(void);
extern void BeginEra(TimeLineID timeline, XLogRecPtr start);
extern void InstallSegment(TimeLineID timeline, XLogRecPtr end);
extern void RecycleSegments(void);

#endif /* POWERCUT_MODEL_H */
