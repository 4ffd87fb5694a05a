/*
 * discard.h
 *	  Letting a directory go on without its ring.
 */
#ifndef NVWALCTL_DISCARD_H
#define NVWALCTL_DISCARD_H

#include "tools/nvwalctl/directory.h"

extern void GiveUpRing(const Directory *directory, NvwalRing *ring);
extern void WarnOfCorruption(void);

#endif /* NVWALCTL_DISCARD_H */
