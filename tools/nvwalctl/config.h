/*
 * config.h
 *	  The settings in a server's configuration files, and where each one stands.
 */
#ifndef NVWALCTL_CONFIG_H
#define NVWALCTL_CONFIG_H

#include "core/ring/error.h"

typedef struct Setting
{
	const char *file;
	int line;
	char *name;
	char *value;
} Setting;

/* In the order in which the server reads them */
typedef struct Config
{
	Setting *settings;
	int count;
} Config;

extern bool ReadConfig(Config *config, const char *file, bool must_exist, NvwalError *err);
extern const char *ConfigValue(const Config *config, const char *name);
extern bool IsNvwalSetting(const Setting *setting);

#endif /* NVWALCTL_CONFIG_H */
