/*
 * initdb.h
 *	  Everything that the patched initdb calls.
 */
#ifndef NVWAL_INITDB_H
#define NVWAL_INITDB_H

#include "core/frontend/options.h"

extern void NvwalInitdbSettings(const NvwalOptions *options,
								void (*set)(const char *name, const char *value));
extern void NvwalInitdbPrepare(const NvwalOptions *options, const char *data_directory);
extern void NvwalInitdbCleanup(void);

#endif /* NVWAL_INITDB_H */
