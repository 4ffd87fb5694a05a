/*
 * nvwalctl.h
 *	  The operator's tool: its arguments, exit codes and subcommands.
 */
#ifndef NVWALCTL_H
#define NVWALCTL_H

#define NVWALCTL_OK 0
#define NVWALCTL_FAILED 1 /* or refused; also a wrong command line */

typedef struct Arguments
{
	const char *data_directory; /* NULL if not given */
	const char *ring_path;		/* absolute; NULL if not given */
	bool force;
} Arguments;

extern int RunDiscard(const Arguments *arguments);

#endif /* NVWALCTL_H */
