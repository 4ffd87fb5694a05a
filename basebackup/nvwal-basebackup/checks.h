/*
 * checks.h
 *	  Whether the standby will be able to start, and to follow its source.
 */
#ifndef NVWAL_CHECKS_H
#define NVWAL_CHECKS_H

#include "basebackup/nvwal-basebackup/arguments.h"
#include "libpq-fe.h"

extern void CheckStandby(PGconn *source, const Arguments *arguments);

#endif /* NVWAL_CHECKS_H */
