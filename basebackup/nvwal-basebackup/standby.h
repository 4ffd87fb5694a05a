/*
 * standby.h
 *	  Turning a finished copy into a standby that is ready to start.
 */
#ifndef NVWAL_STANDBY_H
#define NVWAL_STANDBY_H

#include "basebackup/nvwal-basebackup/arguments.h"
#include "lib/stringinfo.h"
#include "libpq-fe.h"

extern StringInfo StandbySettings(PGconn *source, const Arguments *arguments);
extern void ConfigureStandby(const char *data_directory, const StringInfoData *settings);
extern void PrintHowToStart(const char *pg_ctl, const Arguments *arguments);

#endif /* NVWAL_STANDBY_H */
