/*
 * directory.h
 *	  The directory that a command works on, and how it stands with its ring.
 */
#ifndef NVWALCTL_DIRECTORY_H
#define NVWALCTL_DIRECTORY_H

#include "core/ring/ownership.h"
#include "tools/nvwalctl/config.h"
#include "tools/nvwalctl/nvwalctl.h"
#include "tools/nvwalctl/ring.h"

typedef struct Directory
{
	char *path; /* absolute, with no symbolic links */
	char *wal_path;
	char *given_ring; /* --nvwal-path, made absolute; or NULL */

	/* As in NvwalSetup */
	const char *config_file;
	Config config;
	Config options;
	bool config_complete;
	NvwalError config_error;
} Directory;

extern Directory *OpenDirectory(const Arguments *arguments);
extern const char *ConfiguredRing(const Directory *directory);
extern const char *FindRing(const Directory *directory);
extern bool WeOwn(const Directory *directory);
extern bool HasCopiedPidFile(const Directory *directory, NvwalError *err);
extern pid_t RunningServer(const Directory *directory);
extern void RequireStopped(const Directory *directory);
extern void PrepareToWrite(const Directory *directory);

#endif /* NVWALCTL_DIRECTORY_H */
