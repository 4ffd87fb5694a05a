/*
 * debian.h
 *	  Finding what Debian's packages have installed for their own PostgreSQL.
 *
 * Apart from hooks.h, since these callers have nothing to do with the ring.
 */
#ifndef NVWAL_DEBIAN_H
#define NVWAL_DEBIAN_H

#include "nodes/pg_list.h"

extern char *NvwalDebianLibrary(const char *name);
extern List *NvwalAddDebianExtensions(List *directories, const char *own);
extern void NvwalPreferDebianFile(char *path, const char *share);

#endif
