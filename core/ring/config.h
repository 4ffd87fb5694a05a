/*
 * config.h
 *	  A server's data directory and settings, and where each setting stands.
 */
#ifndef NVWAL_CONFIG_H
#define NVWAL_CONFIG_H

#include "core/ring/error.h"

typedef struct NvwalSetting
{
	const char *file;
	int line;
	char *name;
	char *value;
} NvwalSetting;

/* In the order in which the server reads them */
typedef struct NvwalConfig
{
	NvwalSetting *settings;
	int count;
} NvwalConfig;

extern bool NvwalParseSetting(const char *text, NvwalSetting *setting);
extern bool NvwalReadConfig(NvwalConfig *config, const char *file, bool must_exist,
							NvwalError *err);
extern void NvwalAddToConfig(NvwalConfig *config, const NvwalSetting *setting);
extern const NvwalSetting *NvwalFindSetting(const NvwalConfig *config, const char *name);
extern const char *NvwalConfigValue(const NvwalConfig *config, const char *name);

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

#endif /* NVWAL_CONFIG_H */
