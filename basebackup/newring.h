/*
 * newring.h
 *	  The ring of a data directory that a backup is making.
 */
#ifndef NVWAL_NEWRING_H
#define NVWAL_NEWRING_H

#include "core/frontend/options.h"

typedef struct NvwalNewRing
{
	/* The caller fills these in. */
	NvwalOptions options;
	uint32 may_replace; /* NVWAL_FACT_MAY_OVERWRITE, NVWAL_FACT_MAY_REPLACE_OWN */
	const char *data_directory;
	uint64 system_identifier;
	int segment_size;

	NvwalRing ring;
	char *path;		/* where the server will look */
	bool transient; /* that is in the data directory; see newring.c */
} NvwalNewRing;

/* In this order.  Each exits if it fails. */
extern void NvwalNewRingReserve(NvwalNewRing *new_ring);
extern void NvwalNewRingFormat(NvwalNewRing *new_ring);
extern void NvwalNewRingConfigure(const NvwalNewRing *new_ring);
extern void NvwalNewRingSeal(const NvwalNewRing *new_ring);

#endif /* NVWAL_NEWRING_H */
