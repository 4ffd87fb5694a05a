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

/* What pg_basebackup has made of its options.  Those for the connection are in streamutil.h. */
typedef struct NvwalBackupRequest
{
	const char *data_directory;
	const char *slot; /* or NULL */
	bool create_slot;
	bool incremental;
	bool has_wal;
	bool manifest;
	bool keep_directories;
	bool estimates_size;
	bool *progress;
} NvwalBackupRequest;

/* How nvwal-basebackup, which contains pg_basebackup, adds to it */
typedef struct NvwalBackupExtension
{
	const struct option *options;

	/*
	 * Sees each result of getopt_long() but the ring's options, with the long name
	 * that was used or "", and may replace optarg.  True keeps it from pg_basebackup.
	 */
	bool (*take_option)(int option, const char *name, NvwalOptions *ring);

	/* The options are valid.  The backup is taken by whichever process returns. */
	void (*begin)(const NvwalBackupRequest *request);
} NvwalBackupExtension;

extern const NvwalBackupExtension *NvwalBackupExtendedBy;

/* pg_basebackup's main(), as tools/build/nvwal.mk compiles it for nvwal-basebackup */
extern int NvwalBackupMain(int argc, char **argv);

extern void NvwalBackupPrintOptions(void);
extern int NvwalBackupGetopt(int argc, char **argv, const char *letters,
							 const struct option *options, int *index);
extern bool NvwalBackupParseFormat(const char *name);
extern bool NvwalBackupEnabled(void);
extern void NvwalBackupCheckOptions(const NvwalBackupRequest *request);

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

#endif /* NVWAL_BASEBACKUP_HOOKS_H */
