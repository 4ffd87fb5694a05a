/*
 * arguments.h
 *	  nvwal-basebackup's command line.
 */
#ifndef NVWAL_ARGUMENTS_H
#define NVWAL_ARGUMENTS_H

#include "core/frontend/options.h"

/* Connection options are in the variables of streamutil.h. */
typedef struct Arguments
{
	const char *data_directory;
	NvwalOptions ring;
	const char *transport;
	const char *host_file; /* --nvwal-settings, or NULL */
	const char *slot;	   /* or NULL */
	bool create_slot;
	bool manifest;
	bool has_wal;
	bool progress;
	bool keep_directories;

	/* pg_basebackup's argv, with the first element left for the caller */
	const char **backup_command;
} Arguments;

extern void ParseArguments(int argc, char **argv, Arguments *arguments);

#endif /* NVWAL_ARGUMENTS_H */
