/*
 * standby.h
 *	  Turning a finished copy into a standby that is ready to start.
 */
#ifndef NVWAL_STANDBY_H
#define NVWAL_STANDBY_H

#include "basebackup/nvwal-basebackup/arguments.h"
#include "core/ring/config.h"
#include "libpq-fe.h"

/* The source's settings for recovery */
typedef struct Inheritance
{
	NvwalConfig config;
	bool from_primary;
} Inheritance;

extern Inheritance AskForInheritance(PGconn *source);
extern void ConfigureStandby(const Arguments *arguments, Inheritance *inheritance);
extern void PrintHowToStart(const char *pg_ctl, const Arguments *arguments);

#endif /* NVWAL_STANDBY_H */
