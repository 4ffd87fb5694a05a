/*
 * settings.h
 *	  Asking for a server's settings, and changing them, while it is not running.
 */
#ifndef NVWAL_FRONTEND_SETTINGS_H
#define NVWAL_FRONTEND_SETTINGS_H

#include "core/ring/config.h"
#include "lib/stringinfo.h"

typedef bool (*NvwalSettingTest)(const NvwalSetting *setting, const void *argument);

extern char *NvwalAskServer(const char *postgres, const NvwalConfig *options, const char *name,
							NvwalError *err);
extern bool NvwalReadLinesExcept(const char *path, NvwalSettingTest is_to_go, const void *argument,
								 StringInfo kept, NvwalError *err);

extern void NvwalAddSetting(StringInfo settings, const char *name, const char *value);
extern void NvwalWriteSettings(const char *data_directory, const StringInfoData *settings);
extern void NvwalReplaceSettings(const char *data_directory, const StringInfoData *settings);

extern const char *NvwalLeftoverName(size_t i);
extern void NvwalClearRecoveryTargets(const NvwalConfig *config, StringInfo settings);
extern void NvwalClearLeftovers(const NvwalConfig *config, bool of_primary, StringInfo settings);

#endif /* NVWAL_FRONTEND_SETTINGS_H */
