/*
 * cluster.h
 *	  A cluster of Debian's, which pg_ctlcluster starts.
 */
#ifndef NVWAL_FRONTEND_CLUSTER_H
#define NVWAL_FRONTEND_CLUSTER_H

typedef struct NvwalCluster
{
	const char *name; /* such as "main" */
	const char *config_file;
	const char *pg_ctl_file;
	const char *server; /* the program that this file names in place of Debian's, or NULL */
} NvwalCluster;

extern bool NvwalFindCluster(NvwalCluster *cluster, const char *data_directory);

#endif /* NVWAL_FRONTEND_CLUSTER_H */
