/*
 * standby.h
 *	  The standby that nvwal-basebackup builds.
 */
#ifndef NVWAL_BASEBACKUP_STANDBY_H
#define NVWAL_BASEBACKUP_STANDBY_H

#include "basebackup/hooks.h"
#include "core/ring/config.h"

/* Its checks and its copy keep their name, in messages and in pg_stat_replication. */
#define BACKUP_PROGRAM "pg_basebackup"

typedef struct Standby
{
	/* From the command line */
	int argc;
	const char *argv0;
	const char *transport;
	const char *config_file; /* the postgresql.conf in -D, if that names the data directory */
	const char *host_file; /* where the ring's settings are: --nvwal-settings, that file, or NULL */
	NvwalBackupRequest backup;

	/* From the source */
	NvwalConfig inherited; /* its settings for recovery */
	bool from_primary;
} Standby;

extern Standby standby;

/* arguments.c */
extern const struct option StandbyOptions[];
extern void PrintUsage(const char *name);
extern bool TakeOption(int option, const char *name, NvwalOptions *ring);

/* standby.c */
extern void ConsultSource(void);
extern void ConfigureStandby(void);
extern void PrintHowToStart(const char *pg_ctl);

/* main.c */
extern char *FindProgram(const char *name);

#endif /* NVWAL_BASEBACKUP_STANDBY_H */
