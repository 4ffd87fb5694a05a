/*
 * undrained.h
 *	  Everything that the patched pg_resetwal and pg_waldump call.
 */
#ifndef NVWAL_UNDRAINED_H
#define NVWAL_UNDRAINED_H

extern void NvwalRequireNoMarker(const char *wal_directory);
extern void NvwalExplainEndOfFiles(const char *wal_directory);

#endif /* NVWAL_UNDRAINED_H */
