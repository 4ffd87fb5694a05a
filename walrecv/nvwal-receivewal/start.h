/*
 * start.h
 *	  Where a connection's stream starts.
 */
#ifndef NVWAL_RECEIVEWAL_START_H
#define NVWAL_RECEIVEWAL_START_H

#include "access/xlogdefs.h"
#include "libpq-fe.h"

typedef struct StartPoint
{
	uint64 system_identifier;
	TimeLineID timeline;
	XLogRecPtr position; /* a segment's first byte */
	bool folder_has_wal;
} StartPoint;

extern bool FindStartPoint(PGconn *server, StartPoint *start);

#endif /* NVWAL_RECEIVEWAL_START_H */
