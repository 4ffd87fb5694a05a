/*
 * verify.h
 *	  Telling how much of a segment is WAL.
 */
#ifndef NVWAL_RECEIVEWAL_VERIFY_H
#define NVWAL_RECEIVEWAL_VERIFY_H

#include "access/xlogdefs.h"

extern size_t SoundLength(const char *wal, size_t length, XLogRecPtr start);

#endif /* NVWAL_RECEIVEWAL_VERIFY_H */
