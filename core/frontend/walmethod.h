/*
 * walmethod.h
 *	  A WalWriteMethod that puts a ring in front of a directory of segments.
 */
#ifndef NVWAL_WALMETHOD_H
#define NVWAL_WALMETHOD_H

#include "core/ring/ring.h"

/* walmethods.h has no include guard, so it is left to the .c files. */
struct WalWriteMethod;

extern struct WalWriteMethod *NvwalCreateWalMethod(const NvwalRing *ring, const char *directory,
												   bool sync);
extern struct WalWriteMethod *NvwalCreateBackgroundWalMethod(const NvwalRing *ring,
															 const char *directory,
															 void (*await_room)(void));

#endif /* NVWAL_WALMETHOD_H */
