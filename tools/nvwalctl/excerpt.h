/*
 * excerpt.h
 *	  A ring's undrained WAL as scratch segment files, fit only for pg_waldump.
 */
#ifndef NVWALCTL_EXCERPT_H
#define NVWALCTL_EXCERPT_H

#include "core/ring/ring.h"

extern XLogRecPtr ExcerptStart(const NvwalRing *ring);
extern bool WriteExcerpt(const NvwalRing *ring, const char *directory, NvwalError *err);
extern bool ExcerptHasRecord(const NvwalRing *ring, const char *directory);

#endif /* NVWALCTL_EXCERPT_H */
