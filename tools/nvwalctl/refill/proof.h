/*
 * proof.h
 *	  Whether the sources that were read must have every acknowledged commit.
 */
#ifndef REFILL_PROOF_H
#define REFILL_PROOF_H

#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/refill/survey.h"

extern bool WithholdsWal(const Survey *survey, const Source *source);
extern void DescribeSources(const Survey *survey);
extern bool SeenEnough(const Directory *directory, const Survey *survey, NvwalError *err);

#endif /* REFILL_PROOF_H */
