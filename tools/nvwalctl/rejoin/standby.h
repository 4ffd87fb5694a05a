/*
 * standby.h
 *	  What makes a server a standby: its name, its slot and its settings.
 */
#ifndef NVWALCTL_REJOIN_STANDBY_H
#define NVWALCTL_REJOIN_STANDBY_H

#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/rejoin/primary.h"

typedef struct Standby
{
	const char *name; /* its application_name */
	const char *slot;
	PGconn *connection;	  /* for replication, as the standby will make it */
	const char *settings; /* lines for postgresql.auto.conf; they may hold a password */
} Standby;

extern Standby PlanStandby(const Arguments *arguments, const Directory *directory,
						   const Primary *primary);
extern void SignalStandby(const Directory *directory);
extern void WriteStandbySettings(const Directory *directory, const Standby *standby);

#endif /* NVWALCTL_REJOIN_STANDBY_H */
