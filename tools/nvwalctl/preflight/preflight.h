/*
 * preflight.h
 *	  nvwalctl preflight: would this install's postgres run that cluster whole?
 *
 * The cluster's files and its running server say what it needs.  Whether our
 * postgres can give that is left to our postgres, which is tried in a scratch
 * cluster.  So no list of a build's features is kept here.
 *
 *	preflight.c		the order of the checks, and the verdict
 *	startup.c		what a start reads: control file, settings, logins, libraries
 *	server.c		connecting to the running server, and what it says of itself
 *	needs.c			what its catalogs need, as a table of queries
 *	probe.c			trying a statement in the scratch cluster
 *	scratch.c		the scratch directory, and the programs that run in it
 */
#ifndef NVWALCTL_PREFLIGHT_H
#define NVWALCTL_PREFLIGHT_H

#include "libpq-fe.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/finding.h"

#define INSTALL_REMEDY \
	"Install it for this server, or use nvwal's package, which has Debian's features and finds " \
	"Debian's extensions."

/* scratch.c */
typedef struct Program
{
	pid_t pid; /* 0 if it is not running */
	FILE *input;
	FILE *output;
	SimpleStringList complaints; /* its messages, each with its detail and hint */
} Program;

extern void MakeScratch(const char *argv0);
extern char *ScratchPath(const char *name);
extern Program StartProgram(const char *name, const char *const *words, const NvwalConfig *options,
							const char *database);
extern char *ReadUntil(Program *program, const char *prefix);
extern char *FinishProgram(Program *program);
extern void AddOption(NvwalConfig *options, const char *name, const char *value);

/* probe.c; each returns what is wrong, or NULL */
extern void MakeScratchCluster(void);
extern void SetInScratch(const char *name, const char *value);
extern char *Probe(const char *statements);
extern char *ProbeSetting(const char *name, const char *value);

/* startup.c */
extern bool CheckControlFile(const Directory *directory);
extern void CheckSettings(const Directory *directory);
extern void CheckLogins(const Directory *directory);
extern void CheckPreloads(const Directory *directory);
extern char *CheckLibraryList(const char *setting, const char *list, const char *place);

/* server.c */
extern void CheckServer(const Directory *directory, const char *connection_string);
extern PGresult *Ask(PGconn *connection, const char *name, const char *place, const char *query);

/* needs.c */
extern void CheckClusterNeeds(PGconn *connection);
extern void CheckDatabaseNeeds(PGconn *connection);
extern void ReportNeedsMet(void);

#endif /* NVWALCTL_PREFLIGHT_H */
