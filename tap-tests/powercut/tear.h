/*
 * tear.h
 *	  What a power cut leaves of stores that were not yet durable.
 */
#ifndef POWERCUT_TEAR_H
#define POWERCUT_TEAR_H

#include "common/pg_prng.h"

typedef struct Luck
{
	pg_prng_state random;
	double survival; /* the chance that a change reached the medium by itself */
} Luck;

extern Luck LuckFromSeed(uint64 seed);
extern bool Survives(Luck *luck);
extern void Tear(char *durable, const char *cached, size_t length, Luck *luck);

#endif /* POWERCUT_TEAR_H */
