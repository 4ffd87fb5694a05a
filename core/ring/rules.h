/*
 * rules.h
 *	  The facts that decide who may take a ring, and the verdicts.
 */
#ifndef NVWAL_RULES_H
#define NVWAL_RULES_H

typedef enum NvwalFact
{
	/* What the program was told */
	NVWAL_FACT_NO_PATH = 1 << 0,		 /* to do without a ring */
	NVWAL_FACT_MAY_OVERWRITE = 1 << 1,	 /* --nvwal-overwrite */
	NVWAL_FACT_MAY_REPLACE_OWN = 1 << 2, /* --nvwal-replace-own */
	NVWAL_FACT_KEEPS_CLUSTER = 1 << 3,	 /* that the directory is not to change clusters */

	/* The directory */
	NVWAL_FACT_WAL_MISSING = 1 << 4,	/* there is no pg_wal */
	NVWAL_FACT_WAL_EMPTY = 1 << 5,		/* it is as empty as a mount point */
	NVWAL_FACT_FETCHES_WAL = 1 << 6,	/* a signal file sends recovery elsewhere for WAL */
	NVWAL_FACT_MARKED = 1 << 7,			/* it has a marker that can be read */
	NVWAL_FACT_MARKER_DAMAGED = 1 << 8, /* or one that cannot */
	NVWAL_FACT_NEW_LABEL = 1 << 9,		/* a backup_label that no marker has recorded */
	NVWAL_FACT_SHUT_DOWN = 1 << 10,		/* pg_control says so */
	NVWAL_FACT_RING_WAITS = 1 << 11,	/* the marker's ring is in use, by this directory */
	NVWAL_FACT_NEEDS_RING = 1 << 12,	/* see NvwalMarkerCounts() */

	/* The medium, if it yields no ring */
	NVWAL_FACT_HELD = 1 << 13,		 /* another process has locked it */
	NVWAL_FACT_UNUSABLE = 1 << 14,	 /* it cannot be opened, or holds something else */
	NVWAL_FACT_BLANK = 1 << 15,		 /* or absent */
	NVWAL_FACT_UNREADABLE = 1 << 16, /* a ring of a newer format, or a damaged one */
	NVWAL_FACT_DAMAGED = 1 << 17,	 /* the latter */

	/* The ring */
	NVWAL_FACT_IN_USE = 1 << 18, /* it was not let go of cleanly */
	NVWAL_FACT_UNDRAINED = 1 << 19,
	NVWAL_FACT_OTHER_CLUSTER = 1 << 20,
	NVWAL_FACT_OURS = 1 << 21,			 /* this directory used it last */
	NVWAL_FACT_INSIDE = 1 << 22,		 /* it lies in this directory, and travels with it */
	NVWAL_FACT_COPIED = 1 << 23,		 /* it is not the file that was claimed */
	NVWAL_FACT_OUTDATED = 1 << 24,		 /* it ends before the last checkpoint began */
	NVWAL_FACT_OWNER_EXISTS = 1 << 25,	 /* another directory used it last, and is there */
	NVWAL_FACT_OWNER_NAMES_IT = 1 << 26, /* and would use it again */

	/* The ring, against a directory that needs one */
	NVWAL_FACT_OTHER_TOKEN = 1 << 27,
	NVWAL_FACT_DIRECTORY_BEHIND = 1 << 28, /* the files lack the WAL that was last drained */
	NVWAL_FACT_DIRECTORY_AHEAD = 1 << 29,  /* they have WAL that the ring never saw */
	NVWAL_FACT_UNSOUND = 1 << 30,		   /* an unsafe shutdown, a bad block, or damaged WAL */
} NvwalFact;

typedef enum NvwalVerdict
{
	/* Go on */
	NVWAL_GO_WITHOUT, /* with no ring */
	NVWAL_GO_DRAIN,	  /* the ring has the directory's newest WAL */
	NVWAL_GO_REUSE,	  /* it is clean and free */
	NVWAL_GO_FORMAT,  /* make a new ring, over whatever is there */

	/* Refuse */
	NVWAL_REFUSE_NO_WAL,
	NVWAL_REFUSE_MARKER,
	NVWAL_REFUSE_LABEL,
	NVWAL_REFUSE_NO_PATH,
	NVWAL_REFUSE_HELD,
	NVWAL_REFUSE_UNUSABLE,
	NVWAL_REFUSE_DAMAGED,
	NVWAL_REFUSE_MISSING,
	NVWAL_REFUSE_WRONG_RING,
	NVWAL_REFUSE_COPY,
	NVWAL_REFUSE_BEHIND,
	NVWAL_REFUSE_AHEAD,
	NVWAL_REFUSE_UNCLEAN,
	NVWAL_REFUSE_OTHER_CLUSTER,
	NVWAL_REFUSE_TAKEN,
} NvwalVerdict;

/* "facts" is a set of NvwalFacts. */
extern bool NvwalMarkerCounts(uint32 facts);
extern NvwalVerdict NvwalDecide(uint32 facts);

static inline bool
NvwalIsRefusal(NvwalVerdict verdict)
{
	return verdict >= NVWAL_REFUSE_NO_WAL;
}

#endif /* NVWAL_RULES_H */
