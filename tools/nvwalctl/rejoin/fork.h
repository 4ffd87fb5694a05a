/*
 * fork.h
 *	  Where a stopped server's history parts from its primary's.
 */
#ifndef NVWALCTL_REJOIN_FORK_H
#define NVWALCTL_REJOIN_FORK_H

#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/rejoin/walview.h"

typedef struct Fork
{
	WalView *own;
	WalView *theirs;
	XLogRecPtr last_record; /* the start of the server's last */
	XLogRecPtr end;			/* of the server's WAL */
	XLogRecPtr point;		/* invalid if both are on one timeline */
	bool needs_rewind;

	/* For a rewind: the last checkpoint that both have, and that the server has completed */
	CheckPoint checkpoint;
	XLogRecPtr checkpoint_start;
	XLogRecPtr checkpoint_end;
	uint64 own_commits; /* beyond the fork */
} Fork;

extern History HistoryOfPrimary(const Primary *primary);
extern Fork FindFork(const Directory *directory, const ControlFileData *control,
					 const NvwalRing *ring, const Primary *primary);

#endif /* NVWALCTL_REJOIN_FORK_H */
