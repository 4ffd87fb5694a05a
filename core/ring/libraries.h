/*
 * libraries.h
 *	  How persist.c reaches the shared libpmem and libpmem2 in a server, which is not
 *	  linked with them.  core/server/libraries.c has these functions.
 */
#ifndef NVWAL_LIBRARIES_H
#define NVWAL_LIBRARIES_H

extern void *NvwalLibraryFunction(const char *name);
extern bool NvwalLibrariesLoaded(void);
extern void NvwalUnloadLibraries(void);

#endif /* NVWAL_LIBRARIES_H */
