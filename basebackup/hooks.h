/*
 * hooks.h
 *	  Everything that the patched pg_basebackup calls, in the order of the calls.
 *
 * From NvwalBackupConnected() on, they have no effect unless the format is "nvwal".
 */
#ifndef NVWAL_BASEBACKUP_HOOKS_H
#define NVWAL_BASEBACKUP_HOOKS_H

#include "core/frontend/options.h"

struct PQExpBufferData;
struct WalWriteMethod;

enum
{
	NVWAL_OPTION_OVERWRITE = NVWAL_OPTION_FIRST_FREE,
	NVWAL_OPTION_REPLACE_OWN,
	NVWAL_BACKUP_OPTION_FIRST_FREE,
};

/* clang-format off */
#define NVWAL_BACKUP_LONG_OPTIONS \
	NVWAL_LONG_OPTIONS, \
	{"nvwal-overwrite", no_argument, NULL, NVWAL_OPTION_OVERWRITE}, \
	{"nvwal-replace-own", no_argument, NULL, NVWAL_OPTION_REPLACE_OWN}
/* clang-format on */

/* Takes the place of -d, because anyone can read a command line. */
#define NVWAL_CONNINFO_VARIABLE "NVWAL_BASEBACKUP_CONNINFO"

extern bool NvwalBackupParseFormat(const char *name);
extern bool NvwalBackupEnabled(void);
extern bool NvwalBackupParseOption(int option, const char *argument);
extern void NvwalBackupCheckOptions(bool incremental);

extern void NvwalBackupConnected(const pid_t *streamer);
extern void NvwalBackupUsesDirectory(const char *path);
extern void NvwalBackupPrepare(const char *data_directory, const char *wal_directory);
extern void NvwalBackupRecoveryConfig(struct PQExpBufferData *contents);
extern void NvwalBackupNeedsRoom(const char *directory, const char *kilobytes);
extern void NvwalBackupCreatedSlot(const char *name);
extern void NvwalBackupStart(int wal_socket);
extern struct WalWriteMethod *NvwalBackupWalMethod(const char *wal_directory);
extern void NvwalBackupNextFile(const char *path);
extern void NvwalBackupWriteBehind(size_t received);
extern void NvwalBackupReceived(void);
extern void NvwalBackupSucceeded(void);
extern bool NvwalBackupFailed(bool keep_directories);

/* Inline, because nvwal-basebackup prints this too and links none of the above. */
static inline void
NvwalBackupPrintOptions(void)
{
	NvwalPrintOptions("the source's, or 1GB");
	printf(_("      --nvwal-overwrite     replace a ring that is already there, and lose any\n"
			 "                            WAL in it\n"));
	printf(_("      --nvwal-replace-own   replace it only if DIRECTORY last used it, in the\n"
			 "                            source's cluster\n"));
}

#endif /* NVWAL_BASEBACKUP_HOOKS_H */
