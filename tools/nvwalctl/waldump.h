/*
 * waldump.h
 *	  Running pg_waldump, and passing on what it prints.
 */
#ifndef NVWALCTL_WALDUMP_H
#define NVWALCTL_WALDUMP_H

#include "core/ring/ring.h"

/* A ring's undrained WAL as scratch segment files */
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

/* What a user's options say about the WAL that pg_waldump will read.  Zero is no bound. */
typedef struct WaldumpScope
{
	XLogRecPtr start;
	XLogRecPtr end;
	int limit;
	char **filters; /* those that choose the records which count for the limit */
} WaldumpScope;

extern WaldumpScope ScopeOfOptions(char **options);
extern bool ReachesLimit(const char *argv0, const Excerpt *excerpt, const WaldumpScope *scope);
extern bool RunWaldump(const char *argv0, const Excerpt *excerpt, char **options, NvwalError *err);
extern void KillWaldump(void);

#endif /* NVWALCTL_WALDUMP_H */
