/*
 * ownfiles.h
 *	  Keeping a server's own files out of pg_rewind's way.
 */
#ifndef NVWALCTL_REJOIN_OWNFILES_H
#define NVWALCTL_REJOIN_OWNFILES_H

/*
 * There is one in the data directory and one in pg_wal, which may be on another
 * file system.  pg_rewind removes or overwrites every path but those that have
 * ".DS_Store" in them, and the directory's parent may not be ours to write to.
 */
#define WORK_FOLDER "nvwal_rejoin.DS_Store"

extern void RequireMovableFiles(const char *data_directory);
extern void MakeWorkFolders(const char *data_directory);
extern void SetOwnFilesAside(const char *data_directory);
extern void RemoveCopiedFiles(const char *data_directory);
extern void PutOwnFilesBack(const char *data_directory);
extern void RemoveWorkFolders(const char *data_directory);

#endif /* NVWALCTL_REJOIN_OWNFILES_H */
