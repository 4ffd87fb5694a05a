/*
 * probe.h
 *	  What the loadable RDMA module tells "nvwalctl check" about this host.
 */
#ifndef NVWAL_RDMA_PROBE_H
#define NVWAL_RDMA_PROBE_H

typedef struct NvwalRdmaDevice
{
	char name[64];
	int open_errno; /* if this is not 0, the rest is unknown */
	bool active;	/* it has a port that is up */
	bool on_demand_paging;
	int register_errno; /* 0 if the memory could be registered, or there was none */
} NvwalRdmaDevice;

typedef struct NvwalRdmaProbeOps
{
	/* Describe up to "limit" devices, and return how many.  "memory" may be NULL. */
	int (*probe)(void *memory, size_t size, NvwalRdmaDevice *devices, int limit);
} NvwalRdmaProbeOps;

extern PGDLLEXPORT const NvwalRdmaProbeOps NvwalRdmaProbeTable;

#endif /* NVWAL_RDMA_PROBE_H */
