/*
 * claim.h
 *	  Taking a ring for the folder, and letting go of it.
 */
#ifndef NVWAL_RECEIVEWAL_CLAIM_H
#define NVWAL_RECEIVEWAL_CLAIM_H

#include "core/ring/ring.h"

/* Those that can fail exit. */
extern bool RecoverFolder(void);
extern void CheckNothingToDrain(void);
extern const NvwalRing *ClaimRing(uint64 system_identifier, int segment_size, bool folder_has_wal);
extern void ReleaseRing(void);

#endif /* NVWAL_RECEIVEWAL_CLAIM_H */
