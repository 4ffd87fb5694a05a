/*
 * tear.c
 *	  What a power cut leaves of stores that were not yet durable.
 */
#include "c.h"

#include "core/ring/format.h"
#include "tap-tests/powercut/tear.h"

#define WORD sizeof(uint64)

/* Consecutive seeds go through every chance, so a few of them include "none". */
Luck
LuckFromSeed(uint64 seed)
{
	static const double chances[] = {0, 0.5, 0.9, 0.2};
	Luck luck = {.survival = chances[seed % lengthof(chances)]};

	pg_prng_seed(&luck.random, seed);
	return luck;
}

bool
Survives(Luck *luck)
{
	return pg_prng_double(&luck->random) < luck->survival;
}

static void
tear_line(char *durable, const char *cached, size_t length, Luck *luck)
{
	/* A bit for each word.  One line in four was cut off on its way. */
	uint64 words = pg_prng_uint64_range(&luck->random, 0, 3) == 0 ? pg_prng_uint64(&luck->random)
																  : PG_UINT64_MAX;

	for (size_t at = 0; at < length; at += WORD, words >>= 1)
	{
		if (words & 1)
			memcpy(durable + at, cached + at, Min(WORD, length - at));
	}
}

/* Let some of the cache lines that differ reach "durable", whole or in part. */
void
Tear(char *durable, const char *cached, size_t length, Luck *luck)
{
	if (luck->survival == 0 || memcmp(durable, cached, length) == 0)
		return;
	for (size_t at = 0; at < length; at += NVWAL_CACHE_LINE)
	{
		size_t line = Min(NVWAL_CACHE_LINE, length - at);

		if (memcmp(durable + at, cached + at, line) != 0 && Survives(luck))
			tear_line(durable + at, cached + at, line, luck);
	}
}
