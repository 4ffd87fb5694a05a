/*
 * judge.h
 *	  Whether a directory can get its WAL from its ring.
 */
#ifndef NVWALCTL_JUDGE_H
#define NVWALCTL_JUDGE_H

#include "tools/nvwalctl/directory.h"

typedef struct Judgement
{
	bool refused;
	NvwalError refusal;

	/* If this is set, pg_wal has all the WAL, and a refusal is about someone else's ring. */
	bool self_contained;

	bool no_wal; /* pg_wal is missing or empty */
	NvwalDirectory says;
	NvwalSegments segments;
	const char *ring_path; /* NULL if the directory names none */
} Judgement;

extern Judgement Judge(const Directory *directory, NvwalRing *ring, int open_flags);

/* The parts of Judge() */
extern NvwalClaim ClaimOf(const Directory *directory, const char *ring_path);
extern Judgement Appraise(const Directory *directory, NvwalRing *ring, int open_flags);
extern bool CheckWalUnlessHeld(const NvwalRing *ring, const NvwalSegments *segments,
							   XLogRecPtr *intact_end, NvwalError *err);
extern void RequireWal(const Directory *directory, const Judgement *judgement);

#endif /* NVWALCTL_JUDGE_H */
