/*
 * nvwalctl.h
 *	  The operator's tool: its arguments, exit codes and subcommands.
 */
#ifndef NVWALCTL_H
#define NVWALCTL_H

#include "core/transport/transport.h"
#include "fe_utils/simple_list.h"

#define NVWALCTL_OK 0
#define NVWALCTL_FAILED 1 /* or refused; also a wrong command line */

/* "status" exits as a monitoring plug-in does. */
#define NVWALCTL_WARNING 1
#define NVWALCTL_CRITICAL 2
#define NVWALCTL_UNKNOWN 3

#define PREFLIGHT_HINT "Before you move a cluster to nvwal, run \"nvwalctl preflight\" on it."

/* A path or size that was not given is NULL or 0. */
typedef struct Arguments
{
	const char *argv0;
	const char *directory;
	const char *ring_path; /* as typed: a relative one may lie in the directory */
	const char *output;
	SimpleStringList sources;  /* each --from */
	const char **source_names; /* the --name of each, or NULL */
	const char *own_name;
	const char *primary_conninfo;
	const char *slot;
	const char *connect;
	char **waldump_options; /* ends with NULL */
	int size_mb;
	bool emulate;
	bool memory;
	bool rdma;
	bool force;
	bool dry_run;
	bool json;

	/* For selftest */
	const char *disk;
	const char *listen;
	const char *peer;
	const char *secret_file;
	int port;
	NvwalRdmaOptions rdma_options;
	bool power_cut;
} Arguments;

/* Each returns the exit status, unless it ends in Fail(). */
extern int RunCheck(const Arguments *arguments);
extern int RunPreflight(const Arguments *arguments);
extern int RunSelftest(const Arguments *arguments);
extern int RunStatus(const Arguments *arguments);
extern int RunMayLead(const Arguments *arguments);
extern int RunInspect(const Arguments *arguments);
extern int RunDrain(const Arguments *arguments);
extern int RunRescue(const Arguments *arguments); /* drain --output */
extern int RunDisable(const Arguments *arguments);
extern int RunRefill(const Arguments *arguments);
extern int RunRejoin(const Arguments *arguments);
extern int RunSeparate(const Arguments *arguments);
extern int RunDiscard(const Arguments *arguments);

#endif /* NVWALCTL_H */
