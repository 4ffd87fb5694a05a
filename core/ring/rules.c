/*
 * rules.c
 *	  Who may take a ring: the specification, which every program obeys.
 *
 * A ring may hold the only copy of acknowledged commits, so a doubt is a
 * refusal.  ownership.c gathers the facts, and refusal.c words the verdict.
 */
#include "c.h"

#include "core/ring/rules.h"

typedef struct Rule
{
	NvwalFacts all;	 /* it applies if these facts hold */
	NvwalFacts none; /* and none of these */
	NvwalVerdict verdict;
} Rule;

#define F(name) NVWAL_FACT_##name

/* The first rule that applies decides. */
/* clang-format off */
static const Rule rules[] = {
	/* If										unless						then */

	/* The directory alone.  A pg_wal that is not mounted shows no marker either. */
	{F(WAL_MISSING),							0,							NVWAL_REFUSE_NO_WAL},
	{F(WAL_EMPTY),								F(NEW_LABEL) | F(FETCHES_WAL), NVWAL_REFUSE_NO_WAL},
	{F(MARKER_DAMAGED),							F(NEW_LABEL) | F(SHUT_DOWN), NVWAL_REFUSE_MARKER},
	/* A restore in place looks the same as a label that was put there by hand. */
	{F(NEW_LABEL) | F(RING_WAITS),				0,							NVWAL_REFUSE_LABEL},
	{F(STARTS) | F(MUST_NOT_LEAD),				F(FOLLOWS),					NVWAL_REFUSE_TO_LEAD},
	{F(NO_PATH) | F(NEEDS_RING),				0,							NVWAL_REFUSE_NO_PATH},
	{F(NO_PATH),								0,							NVWAL_GO_WITHOUT},

	/* The medium alone.  No option overrides these. */
	{F(HELD),									0,							NVWAL_REFUSE_HELD},
	{F(UNUSABLE),								0,							NVWAL_REFUSE_UNUSABLE},

	/* A directory that needs its ring gets that very ring, whole, or does not go on. */
	{F(NEEDS_RING) | F(BLANK),					0,							NVWAL_REFUSE_MISSING},
	{F(NEEDS_RING) | F(DAMAGED),				0,							NVWAL_REFUSE_DAMAGED},
	{F(NEEDS_RING) | F(UNREADABLE),				0,							NVWAL_REFUSE_UNUSABLE},
	{F(NEEDS_RING) | F(OTHER_TOKEN),			0,							NVWAL_REFUSE_WRONG_RING},
	{F(NEEDS_RING) | F(OTHER_CLUSTER),			0,							NVWAL_REFUSE_WRONG_RING},
	{F(NEEDS_RING) | F(OWNER_EXISTS),			0,							NVWAL_REFUSE_COPY},
	/* A server that ran without the ring, and stopped cleanly, missed nothing if it was empty. */
	{F(DIRECTORY_AHEAD) | F(UNDRAINED),			0,							NVWAL_REFUSE_AHEAD},
	{F(DIRECTORY_AHEAD),						F(SHUT_DOWN),				NVWAL_REFUSE_AHEAD},
	{F(DIRECTORY_BEHIND),						0,							NVWAL_REFUSE_BEHIND},
	{F(UNSOUND),								0,							NVWAL_REFUSE_DAMAGED},
	{F(NEEDS_RING),								0,							NVWAL_GO_DRAIN},

	/* Any other may write over what nobody needs, or what the user has given up. */
	{F(BLANK),									0,							NVWAL_GO_FORMAT},
	{F(MAY_OVERWRITE),							0,							NVWAL_GO_FORMAT},
	{F(MAY_REPLACE_OWN) | F(OURS),				F(OTHER_CLUSTER),			NVWAL_GO_FORMAT},
	/* A ring that came along in a copy of the files was copied on the move. */
	{F(INSIDE) | F(NEW_LABEL) | F(DAMAGED),		0,							NVWAL_GO_FORMAT},
	{F(INSIDE) | F(COPIED) | F(NEW_LABEL),		0,							NVWAL_GO_FORMAT},
	{F(INSIDE) | F(COPIED) | F(OUTDATED),		0,							NVWAL_GO_FORMAT},

	/* It keeps off a ring that someone may need. */
	{F(DAMAGED),								0,							NVWAL_REFUSE_DAMAGED},
	{F(UNREADABLE),								0,							NVWAL_REFUSE_UNUSABLE},
	{F(IN_USE) | F(OURS) | F(NEW_LABEL),		0,							NVWAL_REFUSE_LABEL},
	{F(IN_USE) | F(WAL_EMPTY),					F(NEW_LABEL),				NVWAL_REFUSE_NO_WAL},
	{F(IN_USE),									0,							NVWAL_REFUSE_UNCLEAN},
	/* initdb and pg_createsubscriber give a directory a new cluster, and it keeps its ring. */
	{F(OTHER_CLUSTER),							F(OURS) | F(INSIDE),		NVWAL_REFUSE_OTHER_CLUSTER},
	{F(OTHER_CLUSTER) | F(KEEPS_CLUSTER),		0,							NVWAL_REFUSE_OTHER_CLUSTER},
	{F(OWNER_NAMES_IT),							0,							NVWAL_REFUSE_TAKEN},
	{0,											0,							NVWAL_GO_REUSE},
};
/* clang-format on */

/*
 * Is the marker the directory's own?  Backups and pg_rewind copy markers.
 *
 * One that came with a new backup_label is not.  Nor is one beside a pg_control
 * that says "shut down", since a clean stop removes the marker first.  But if
 * its ring still waits for this directory, then either stock PostgreSQL has run
 * here, or the server crashed while starting: pg_control says "shut down" until
 * a start is complete, and again at the checkpoint that ends recovery.
 */
bool
NvwalMarkerCounts(NvwalFacts facts)
{
	return (facts & F(MARKED)) && !(facts & F(NEW_LABEL)) &&
		(!(facts & F(SHUT_DOWN)) || (facts & F(RING_WAITS)));
}

/*
 * A directory needs the ring that its own marker names, unless that was in memory and
 * has gone, as at a reboot.  If its owner was not exposed, nobody can miss what it
 * held.  If it was, it may go on only to follow, and will then have forgotten.
 */
bool
NvwalNeedsRing(NvwalFacts facts)
{
	bool starts_to_follow = (facts & F(STARTS)) && (facts & F(FOLLOWS));

	return NvwalMarkerCounts(facts) &&
		(!(facts & F(MEMORY_GONE)) || ((facts & F(EXPOSED)) && !starts_to_follow));
}

/* Given only the facts of a directory, this refuses only what no ring could put right. */
NvwalVerdict
NvwalDecide(NvwalFacts facts)
{
	const Rule *rule = rules;

	while ((facts & rule->all) != rule->all || (facts & rule->none) != 0)
		rule++;
	return rule->verdict;
}
