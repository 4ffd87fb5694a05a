/*
 * quorum.h
 *	  Which standbys a primary's commits waited for.
 */
#ifndef REFILL_QUORUM_H
#define REFILL_QUORUM_H

#include "fe_utils/simple_list.h"

typedef struct Quorum
{
	SimpleStringList names; /* each one once, and without "*" */
	int count;				/* of those */
	bool any_name;			/* "*" is among them */
	int waits_for;
} Quorum;

extern bool ParseQuorum(const char *setting, Quorum *quorum);
extern bool QuorumLists(const Quorum *quorum, const char *name);

/* Of n standbys, k have each commit; so any n - k + 1 have them all between them. */
static inline int
StandbysNeeded(const Quorum *quorum)
{
	return Max(quorum->count - quorum->waits_for + 1, 1);
}

#endif /* REFILL_QUORUM_H */
