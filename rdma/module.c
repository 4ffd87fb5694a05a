/*
 * module.c
 *	  What makes the RDMA code a module that the server will load.
 */
#include "postgres.h"

#include "fmgr.h"

PG_MODULE_MAGIC_EXT(.name = "nvwal_rdma", .version = PG_VERSION);
