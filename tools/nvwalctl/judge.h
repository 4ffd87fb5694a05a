/*
 * judge.h
 *	  What a server would make of a directory and its ring, if it started now.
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

	NvwalDirectory says;
	NvwalSegments segments;
	const char *ring_path; /* NULL if the directory names none */
} Judgement;

extern Judgement Judge(const Directory *directory, NvwalRing *ring, int open_flags);

#endif /* NVWALCTL_JUDGE_H */
