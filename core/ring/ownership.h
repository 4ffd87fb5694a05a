/*
 * ownership.h
 *	  Whether a directory may use a ring.
 */
#ifndef NVWAL_OWNERSHIP_H
#define NVWAL_OWNERSHIP_H

#include "catalog/pg_control.h"
#include "core/ring/marker.h"
#include "core/ring/ring.h"
#include "core/ring/rules.h"
#include "core/ring/segments.h"

/* The rules are the same for all of these.  What to do after a refusal is not. */
typedef enum NvwalClaimant
{
	NVWAL_FOR_SERVER, /* a data directory, be it the server or a tool that asks */
	NVWAL_FOR_BACKUP, /* one that a base backup is about to fill */
	NVWAL_FOR_FOLDER, /* nvwal-receivewal's */
} NvwalClaimant;

/* What a directory says about its ring. */
typedef struct NvwalDirectory
{
	uint64 backup_label; /* hash of its backup_label, or 0 */
	bool restored;		 /* that label is new, so any marker is someone else's */
	bool needs_ring;	 /* see NvwalNeedsRing() */
	bool stale_marker;	 /* it has one that means nothing */
	bool memory_gone;	 /* its own marker is that of a memory ring, which is no more */
	bool forgets;		 /* and it was exposed, but goes on */
	bool ring_elsewhere; /* its ring waits where the marker says, and not where we look */
	NvwalMarker marker;
} NvwalDirectory;

/* A directory that nothing is running on, and the ring that it wants. */
typedef struct NvwalClaim
{
	const char *data_directory;
	const ControlFileData *control; /* NULL if it has none */
	const NvwalSegments *segments;	/* its WAL; NULL if it is yet to be filled */
	const char *ring_path;			/* NULL for no ring */
	const char *config_file;		/* a server's, or NULL; a refusal may name it */
	NvwalClaimant claimant;
	uint64 system_identifier; /* 0 if any will do */
	uint64 capacity;		  /* 0 for that of the ring that is there, or the default */
	bool emulate;
	bool memory;
	bool still_open;   /* the caller has kept the ring open since before a crash */
	bool drains_later; /* the caller will call NvwalFinishClaim() if need be */
	NvwalFacts facts;  /* the caller starts it off with what only it knows */

	/* NvwalCheckWal(), or NULL to leave the WAL unread: that work grows with the ring. */
	bool (*check_wal)(const NvwalRing *ring, const NvwalSegments *segments, XLogRecPtr *intact_end,
					  NvwalError *err);

	/* Results */
	NvwalDirectory says;
	bool unfinished;			   /* there is a ring to drain, and nothing has been changed yet */
	TimeLineID recovered_timeline; /* the WAL that had to be drained, if any */
	XLogRecPtr recovered_from;
	XLogRecPtr recovered_to;
	XLogRecPtr intact_end; /* valid only if check_wal has found damage */
	bool shutdowns_unread; /* the device no longer says whether it kept that WAL */
} NvwalClaim;

/* In this order.  A directory that is yet to be filled needs only the second. */
extern bool NvwalExamineDirectory(NvwalClaim *claim, NvwalError *err);
extern NvwalVerdict NvwalJudgeRing(NvwalRing *ring, NvwalClaim *claim, int open_flags,
								   NvwalError *err);

/* About a ring that is loaded */
extern bool NvwalOwnedElsewhere(const NvwalRing *ring, const char *data_directory);

extern bool NvwalSameDirectory(const char *a, const char *b);

/* place.c */
extern bool NvwalCheckPlace(const char *ring_path, const char *data_directory, NvwalError *err);

/* offer.c */
extern bool NvwalOfferToSeparate(const NvwalClaim *claim, NvwalError *err);

/* refusal.c */
extern bool NvwalWordRefusal(NvwalVerdict verdict, const NvwalRing *ring, const NvwalClaim *claim,
							 NvwalError *err);

#endif /* NVWAL_OWNERSHIP_H */
