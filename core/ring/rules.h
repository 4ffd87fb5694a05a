/*
 * rules.h
 *	  The facts that decide who may take a ring, and the verdicts.
 */
#ifndef NVWAL_RULES_H
#define NVWAL_RULES_H

/* A set of facts */
typedef uint64 NvwalFacts;

#define NVWAL_FACT(bit) ((NvwalFacts) 1 << (bit))

/* What the program was told */
#define NVWAL_FACT_NO_PATH NVWAL_FACT(0)		 /* to do without a ring */
#define NVWAL_FACT_MAY_OVERWRITE NVWAL_FACT(1)	 /* --nvwal-overwrite */
#define NVWAL_FACT_MAY_REPLACE_OWN NVWAL_FACT(2) /* --nvwal-replace-own */
#define NVWAL_FACT_STARTS \
	NVWAL_FACT(3) /* that the directory's owner is about to run, and not a tool */
#define NVWAL_FACT_KEEPS_CLUSTER NVWAL_FACT(4) /* that the directory is not to change clusters */

/* The directory */
#define NVWAL_FACT_WAL_MISSING NVWAL_FACT(5)	/* there is no pg_wal */
#define NVWAL_FACT_WAL_EMPTY NVWAL_FACT(6)		/* it is as empty as a mount point */
#define NVWAL_FACT_FETCHES_WAL NVWAL_FACT(7)	/* a signal file sends recovery elsewhere for WAL */
#define NVWAL_FACT_MARKED NVWAL_FACT(8)			/* it has a marker that can be read */
#define NVWAL_FACT_MARKER_DAMAGED NVWAL_FACT(9) /* or one that cannot */
#define NVWAL_FACT_NEW_LABEL NVWAL_FACT(10)		/* a backup_label that no marker has recorded */
#define NVWAL_FACT_SHUT_DOWN NVWAL_FACT(11)		/* pg_control says so */
#define NVWAL_FACT_RING_WAITS NVWAL_FACT(12)	/* the marker's ring is in use, by this directory */
#define NVWAL_FACT_FOLLOWS NVWAL_FACT(13)		/* it is a standby's, or a folder of segments */
#define NVWAL_FACT_MEMORY_GONE \
	NVWAL_FACT(14)								/* the marker is a memory ring's, which is no more \
												 */
#define NVWAL_FACT_EXPOSED NVWAL_FACT(15)		/* the marker says so */
#define NVWAL_FACT_MUST_NOT_LEAD NVWAL_FACT(16) /* it has the file of that name */
#define NVWAL_FACT_NEEDS_RING NVWAL_FACT(17)	/* see NvwalNeedsRing() */

/* The medium, if it yields no ring */
#define NVWAL_FACT_HELD NVWAL_FACT(18)		 /* another process has locked it */
#define NVWAL_FACT_UNUSABLE NVWAL_FACT(19)	 /* it cannot be opened, or holds something else */
#define NVWAL_FACT_BLANK NVWAL_FACT(20)		 /* or absent */
#define NVWAL_FACT_UNREADABLE NVWAL_FACT(21) /* a ring of a newer format, or a damaged one */
#define NVWAL_FACT_DAMAGED NVWAL_FACT(22)	 /* the latter */

/* The ring */
#define NVWAL_FACT_IN_USE NVWAL_FACT(23) /* it was not let go of cleanly */
#define NVWAL_FACT_UNDRAINED NVWAL_FACT(24)
#define NVWAL_FACT_OTHER_CLUSTER NVWAL_FACT(25)
#define NVWAL_FACT_OURS NVWAL_FACT(26)		   /* this directory used it last */
#define NVWAL_FACT_INSIDE NVWAL_FACT(27)	   /* it lies in this directory, and travels with it */
#define NVWAL_FACT_COPIED NVWAL_FACT(28)	   /* it is not the file that was claimed */
#define NVWAL_FACT_OUTDATED NVWAL_FACT(29)	   /* it ends before the last checkpoint began */
#define NVWAL_FACT_OWNER_EXISTS NVWAL_FACT(30) /* another directory used it last, and is there */
#define NVWAL_FACT_OWNER_NAMES_IT NVWAL_FACT(31) /* and would use it again */

/* The ring, against a directory that needs one */
#define NVWAL_FACT_OTHER_TOKEN NVWAL_FACT(32)
#define NVWAL_FACT_DIRECTORY_BEHIND \
	NVWAL_FACT(33)								  /* the files lack the WAL that was last drained */
#define NVWAL_FACT_DIRECTORY_AHEAD NVWAL_FACT(34) /* they have WAL that the ring never saw */
#define NVWAL_FACT_UNSOUND NVWAL_FACT(35) /* an unsafe shutdown, a bad block, or damaged WAL */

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
	NVWAL_REFUSE_TO_LEAD,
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

extern bool NvwalMarkerCounts(NvwalFacts facts);
extern bool NvwalNeedsRing(NvwalFacts facts);
extern NvwalVerdict NvwalDecide(NvwalFacts facts);

static inline bool
NvwalIsRefusal(NvwalVerdict verdict)
{
	return verdict >= NVWAL_REFUSE_NO_WAL;
}

#endif /* NVWAL_RULES_H */
