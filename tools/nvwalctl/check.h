/*
 * check.h
 *	  Whether a file or device is fit for a ring.
 */
#ifndef NVWALCTL_CHECK_H
#define NVWALCTL_CHECK_H

#include "core/ring/ring.h"
#include "tools/nvwalctl/finding.h"
#include "tools/nvwalctl/nvwalctl.h"

extern uint64 CheckMedium(NvwalRing *ring, const char *path, const Arguments *arguments);

/* check_rdma.c */
extern void CheckRdma(const NvwalMedium *medium, uint64 capacity, bool required);

#endif /* NVWALCTL_CHECK_H */
