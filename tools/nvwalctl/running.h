/*
 * running.h
 *	  What can be amiss with the ring of a server that is running.
 */
#ifndef NVWALCTL_RUNNING_H
#define NVWALCTL_RUNNING_H

#include "tools/nvwalctl/judge.h"

extern bool RingIsGone(const Directory *directory, Judgement *judgement);
extern bool DrainIsFailing(const NvwalRing *ring, NvwalError *err);

#endif /* NVWALCTL_RUNNING_H */
