/*
 * leftovers.h
 *	  Settings that are left from a restore, and would keep a standby from following.
 */
#ifndef NVWAL_LEFTOVERS_H
#define NVWAL_LEFTOVERS_H

#include "core/ring/config.h"
#include "lib/stringinfo.h"

extern const char *NvwalLeftoverName(size_t i);
extern void NvwalClearRecoveryTargets(const NvwalConfig *config, StringInfo settings);
extern void NvwalClearLeftovers(const NvwalConfig *config, bool of_primary, StringInfo settings);

#endif /* NVWAL_LEFTOVERS_H */
