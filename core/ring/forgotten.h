/*
 * forgotten.h
 *	  The file in pg_wal that says "I have gone on without my ring".
 *
 * Such a server may have sent or acknowledged WAL that it no longer has.  The
 * file's contents mean nothing.  It stays until the server can no longer write
 * other WAL in the same place: until it has caught up as a standby, or has
 * begun a new timeline.
 */
#ifndef NVWAL_FORGOTTEN_H
#define NVWAL_FORGOTTEN_H

#include "core/ring/error.h"

#define NVWAL_FORGOTTEN_FILE "nvwal_forgotten"

extern bool NvwalHasForgotten(const char *wal_directory);
extern bool NvwalSetForgotten(const char *wal_directory, NvwalError *err);
extern bool NvwalClearForgotten(const char *wal_directory, NvwalError *err);

#endif /* NVWAL_FORGOTTEN_H */
