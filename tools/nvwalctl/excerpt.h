/*
 * excerpt.h
 *	  A ring's undrained WAL as scratch segment files, fit only for pg_waldump.
 */
#ifndef NVWALCTL_EXCERPT_H
#define NVWALCTL_EXCERPT_H

#include "core/ring/ring.h"

typedef struct Excerpt
{
	const NvwalRing *ring;
	const char *directory;
	XLogRecPtr first; /* where the ring has something to read */
	XLogRecPtr start; /* the directory has [start, end) of that */
	XLogRecPtr end;
} Excerpt;

extern bool FindFirstWAL(Excerpt *excerpt, NvwalError *err);
extern bool WriteExcerpt(const Excerpt *excerpt, NvwalError *err);
extern bool ExcerptHasRecord(const Excerpt *excerpt);

#endif /* NVWALCTL_EXCERPT_H */
