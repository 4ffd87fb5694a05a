/*
 * setup.h
 *	  Finding a server's data directory and settings, as the server does.
 */
#ifndef NVWAL_SETUP_H
#define NVWAL_SETUP_H

#include "core/ring/config.h"

typedef struct NvwalSetup
{
	const char *data_directory;
	const char *config_file;
	NvwalConfig config;	 /* that file, what it includes, and postgresql.auto.conf */
	NvwalConfig options; /* the command line of the last start, which overrides them */

	/* Much can be done without the settings, so a failure to read them is only kept. */
	bool complete;
	NvwalError error;
} NvwalSetup;

extern void NvwalFindSetup(NvwalSetup *setup, const char *path);
extern const char *NvwalSetupValue(const NvwalSetup *setup, const char *name);
extern bool NvwalNamesRing(const char *directory, const char *ring_path);

#endif /* NVWAL_SETUP_H */
