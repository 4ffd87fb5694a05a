/*
 * owner.h
 *	  Whether the folder may use a ring; taking it, and letting go.
 */
#ifndef NVWAL_RECEIVEWAL_OWNER_H
#define NVWAL_RECEIVEWAL_OWNER_H

#include "core/ring/ring.h"

/* Those that can fail exit. */
extern void LockFolder(void);
extern bool RecoverFolder(void);
extern void CheckNothingToDrain(void);
extern const NvwalRing *ClaimRing(uint64 system_identifier, int segment_size, bool folder_has_wal);
extern void ReleaseRing(void);

#endif /* NVWAL_RECEIVEWAL_OWNER_H */
