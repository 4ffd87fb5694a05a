/*
 * trouble.h
 *	  The last failure of a running server's drain, noted in its ring.
 *
 * The ring is the one place that needs no room on a disk and that nvwalctl can
 * read without a login.  The note is never flushed, and nothing depends on it.
 */
#ifndef NVWAL_TROUBLE_H
#define NVWAL_TROUBLE_H

#include "core/ring/ring.h"

/* Only for whoever may drain */
extern void NvwalNoteFailure(const NvwalRing *ring, const NvwalError *err, int64 time);
extern void NvwalNoteSuccess(const NvwalRing *ring);
extern void NvwalClearTrouble(const NvwalRing *ring);

extern NvwalTrouble NvwalReadTrouble(const NvwalRing *ring);

#endif /* NVWAL_TROUBLE_H */
