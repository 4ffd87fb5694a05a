/*
 * ownring.h
 *	  Recognizing the ring of the very standby that is being rebuilt.
 */
#ifndef NVWAL_OWNRING_H
#define NVWAL_OWNRING_H

#include "basebackup/nvwal-basebackup/arguments.h"
#include "libpq-fe.h"

extern bool IsOwnRing(PGconn *source, const Arguments *arguments);

#endif /* NVWAL_OWNRING_H */
