/*
 * directory.h
 *	  The directory that a command works on, and how it stands with its ring.
 */
#ifndef NVWALCTL_DIRECTORY_H
#define NVWALCTL_DIRECTORY_H

#include "core/ring/config.h"
#include "core/ring/ownership.h"
#include "tools/nvwalctl/nvwalctl.h"
#include "tools/nvwalctl/ring.h"

typedef struct Directory
{
	char *path; /* absolute, with no symbolic links */
	char *wal_path;
	char *given_ring; /* --nvwal-path, made absolute; or NULL */

	/* As in NvwalSetup */
	const char *config_file;
	NvwalConfig config;
	NvwalConfig options;
	bool config_complete;
	NvwalError config_error;
} Directory;

extern Directory *OpenDirectory(const Arguments *arguments);

/* The parts of that */
extern Directory *LocateDirectory(const Arguments *arguments);
extern void RequireDataDirectory(const Directory *directory);

extern const char *ConfiguredRing(const Directory *directory);
extern const char *FindRing(const Directory *directory);
extern bool WeOwn(const Directory *directory);
extern bool HasCopiedPidFile(const Directory *directory, NvwalError *err);
extern pid_t RunningServer(const Directory *directory);
extern void RequireStopped(const Directory *directory);
extern void PrepareToWrite(const Directory *directory);

/* Is it one that stock PostgreSQL refuses?  That accepts any name with a dot. */
static inline bool
IsNvwalSetting(const NvwalSetting *setting)
{
	return pg_strncasecmp(setting->name, "nvwal_", strlen("nvwal_")) == 0 &&
		strchr(setting->name, '.') == NULL;
}

#endif /* NVWALCTL_DIRECTORY_H */
