/*
 * api.h
 *	  What the loadable RDMA module exports.
 *
 * The module is the only part of nvwal that needs RDMA libraries.  Like the
 * ring code it neither logs nor exits, so that client programs can use it too.
 * docs/rdma-protocol.md describes the protocol.
 */
#ifndef NVWAL_RDMA_API_H
#define NVWAL_RDMA_API_H

#include "core/ring/ring.h"
#include "core/transport/transport.h"

/* The newest version of the protocol.  The versions differ only in their methods. */
#define NVWAL_RDMA_VERSION 3

/* The replication commands that set up a connection */
#define NVWAL_RDMA_OFFER_COMMAND "NVWAL_RDMA_OFFER"
#define NVWAL_RDMA_ACCEPT_COMMAND "NVWAL_RDMA_ACCEPT"

/* Who acknowledges a batch.  Users know the last two by one name. */
typedef enum NvwalRdmaMethod
{
	NVWAL_RDMA_STANDBY_PERSISTS,
	NVWAL_RDMA_DIRECT_WRITE,		   /* a flush makes it durable, and so written and flushed */
	NVWAL_RDMA_DIRECT_WRITE_TO_MEMORY, /* a flush makes it visible, and so only written */
} NvwalRdmaMethod;

static const struct
{
	const char *options; /* by which NVWAL_RDMA_ACCEPT_COMMAND asks for it */
	int since_version;
} NvwalRdmaMethods[] pg_attribute_unused() = {
	[NVWAL_RDMA_STANDBY_PERSISTS] = {"", 1},
	[NVWAL_RDMA_DIRECT_WRITE] = {" direct_write", 2},
	[NVWAL_RDMA_DIRECT_WRITE_TO_MEMORY] = {" direct_write memory", 3},
};

#define NVWAL_RDMA_SECRET_SIZE 32
#define NVWAL_RDMA_MAX_BATCH ((size_t) 128 * 1024)

/* nvwalctl listens on these, which lie just above the default of nvwal_rdma_ports. */
#define NVWAL_TRIAL_FIRST_PORT 7487
#define NVWAL_TRIAL_LAST_PORT 7518

typedef struct NvwalRdmaOffer
{
	int version;
	int port;
	uint8 secret[NVWAL_RDMA_SECRET_SIZE];
} NvwalRdmaOffer;

/* How a walsender comes by its end of a connection; see sender.c */
typedef struct NvwalRdmaListenerOps
{
	NvwalSender *(*listen)(const char *address, int first_port, int last_port,
						   NvwalRdmaOptions options, NvwalRdmaOffer *offer, NvwalError *err);
	bool (*accept)(NvwalSender *sender, NvwalRdmaMethod method, NvwalWait wait, int *dropped,
				   NvwalError *err);
	const NvwalSenderOps *sender_ops;
} NvwalRdmaListenerOps;

/* What nvwalctl learns of this host; see probe.c */
typedef struct NvwalRdmaDevice
{
	char name[64];
	int open_errno; /* if this is not 0, the rest is unknown */
	bool active;	/* it has a port that is up */
	bool on_demand_paging;
	int register_errno; /* 0 if the memory could be registered, or there was none */

	/* Its connection to itself */
	NvwalRdmaLibrary library; /* NVWAL_LIBRARY_AUTO if none could be made */
	char failure[512];
} NvwalRdmaDevice;

typedef struct NvwalRdmaProbeOps
{
	/* Describe up to "limit" devices, and return how many.  "memory" may be NULL. */
	int (*probe)(void *memory, size_t size, NvwalRdmaDevice *devices, int limit);

	/* The two steps of a receiver's connect(), for one that has no libpq connection */
	NvwalReceiver *(*prepare)(const NvwalReceiverHost *host, const char *address,
							  NvwalRdmaMethod method, NvwalError *err);
	bool (*join)(NvwalReceiver *receiver, const char *address, const NvwalRdmaOffer *offer,
				 NvwalWait wait, NvwalError *err);
} NvwalRdmaProbeOps;

/* All else is hidden.  NvwalLoadRdmaModule() finds these by name. */
extern PGDLLEXPORT const NvwalRdmaListenerOps NvwalRdmaListenerTable;
extern PGDLLEXPORT const NvwalReceiverOps NvwalRdmaReceiverTable;
extern PGDLLEXPORT const NvwalRdmaProbeOps NvwalRdmaProbeTable;

extern const NvwalSenderOps NvwalRdmaSenderTable;
extern NvwalReceiver *NvwalRdmaPrepare(const NvwalReceiverHost *host, const char *address,
									   NvwalRdmaMethod method, NvwalError *err);
extern bool NvwalRdmaJoin(NvwalReceiver *receiver, const char *address, const NvwalRdmaOffer *offer,
						  NvwalWait wait, NvwalError *err);

#endif /* NVWAL_RDMA_API_H */
