/*
 * drain.h
 *	  Making a stopped directory independent of its ring.
 */
#ifndef NVWALCTL_DRAIN_H
#define NVWALCTL_DRAIN_H

#include "tools/nvwalctl/directory.h"

extern bool SetArchiveStatus(const Directory *directory, const char *name, bool primary,
							 NvwalError *err);
extern void DrainDirectory(const Directory *directory, bool dry_run);
extern void DrainIntactWal(const Directory *directory, const NvwalRing *ring,
						   NvwalSegments segments, XLogRecPtr intact_end);

#endif /* NVWALCTL_DRAIN_H */
