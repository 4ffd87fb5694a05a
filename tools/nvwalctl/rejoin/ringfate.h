/*
 * ringfate.h
 *	  What becomes of the ring of a server that rejoins.
 */
#ifndef NVWALCTL_REJOIN_RINGFATE_H
#define NVWALCTL_REJOIN_RINGFATE_H

#include "tools/nvwalctl/directory.h"

typedef struct RingFate
{
	enum
	{
		RING_NOT_NEEDED,
		RING_TO_DRAIN,
		RING_LOST,
	} kind;
	Directory directory; /* with the ring that it was using */
	NvwalRing ring;		 /* for RING_TO_DRAIN: open, and not locked */
	NvwalShared shared;
	const char *next_path; /* of the ring that it will start with, or NULL */
} RingFate;

extern RingFate *DecideRingFate(const Directory *directory);
extern void SettleRing(RingFate *fate, bool dry_run);

#endif /* NVWALCTL_REJOIN_RINGFATE_H */
