/*
 * arguments.h
 *	  nvwal-receivewal's command line.
 */
#ifndef NVWAL_RECEIVEWAL_ARGUMENTS_H
#define NVWAL_RECEIVEWAL_ARGUMENTS_H

#include "common/compression.h"
#include "core/frontend/options.h"
#include "core/transport/transport.h"

typedef enum Action
{
	ACTION_STREAM,
	ACTION_DRAIN,
	ACTION_CREATE_SLOT,
	ACTION_DROP_SLOT,
} Action;

/* The connection options are in streamutil.c's variables. */
typedef struct Arguments
{
	Action action;
	char *directory; /* absolute */
	NvwalOptions ring;
	NvwalTransport transport;
	pg_compress_specification compression;
	char *slot;
	bool slot_may_exist;
	bool no_reserve;
	XLogRecPtr end_position;
	int status_interval; /* in seconds; 0 is never */
	bool no_loop;
	bool no_sync; /* this and the next change nothing, but exclude each other */
	bool synchronous;
	bool verbose;
} Arguments;

extern Arguments arguments;

extern void ParseArguments(int argc, char **argv);

#endif /* NVWAL_RECEIVEWAL_ARGUMENTS_H */
