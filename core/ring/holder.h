/*
 * holder.h
 *	  The lock that a DAX device carries in its ring's header.
 */
#ifndef NVWAL_HOLDER_H
#define NVWAL_HOLDER_H

#include "core/ring/format.h"

/* On failure, errno is EWOULDBLOCK if someone else has it. */
extern bool NvwalHolderTake(NvwalHolder *holder);
extern void NvwalHolderRelease(NvwalHolder *holder);
extern bool NvwalHolderExists(NvwalHolder *holder);

#endif /* NVWAL_HOLDER_H */
