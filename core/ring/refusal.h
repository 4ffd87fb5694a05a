/*
 * refusal.h
 *	  A refusal in words.
 */
#ifndef NVWAL_REFUSAL_H
#define NVWAL_REFUSAL_H

#include "core/ring/ownership.h"

extern bool NvwalWordRefusal(NvwalVerdict verdict, const NvwalRing *ring, const NvwalClaim *claim,
							 NvwalError *err);

#endif /* NVWAL_REFUSAL_H */
