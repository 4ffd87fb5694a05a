/*
 * config.h
 *	  core/ring/config.h, by the short names that a program of its own can afford.
 */
#ifndef NVWALCTL_CONFIG_H
#define NVWALCTL_CONFIG_H

#include "core/ring/config.h"

typedef NvwalSetting Setting;
typedef NvwalConfig Config;

#define ReadConfig NvwalReadConfig
#define ConfigValue NvwalConfigValue

/* Is it one that stock PostgreSQL refuses?  That accepts any name with a dot. */
static inline bool
IsNvwalSetting(const Setting *setting)
{
	return pg_strncasecmp(setting->name, "nvwal_", strlen("nvwal_")) == 0 &&
		strchr(setting->name, '.') == NULL;
}

#endif /* NVWALCTL_CONFIG_H */
