/*
 * config.h
 *	  The settings in a server's configuration files, and where each one stands.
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

extern bool NvwalReadConfig(NvwalConfig *config, const char *file, bool must_exist,
							NvwalError *err);
extern void NvwalAddToConfig(NvwalConfig *config, const NvwalSetting *setting);
extern const NvwalSetting *NvwalFindSetting(const NvwalConfig *config, const char *name);
extern const char *NvwalConfigValue(const NvwalConfig *config, const char *name);

#endif /* NVWAL_CONFIG_H */
