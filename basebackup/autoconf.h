/*
 * autoconf.h
 *	  Adding settings to a new data directory's postgresql.auto.conf.
 */
#ifndef NVWAL_AUTOCONF_H
#define NVWAL_AUTOCONF_H

#include "lib/stringinfo.h"

extern void NvwalAddSetting(StringInfo settings, const char *name, const char *value);
extern void NvwalWriteSettings(const char *data_directory, const StringInfoData *settings);
extern void NvwalReplaceSettings(const char *data_directory, const StringInfoData *settings);

#endif /* NVWAL_AUTOCONF_H */
