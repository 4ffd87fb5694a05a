/*
 * mend.h
 *	  Getting back WAL that the folder's files have lost.
 */
#ifndef NVWAL_RECEIVEWAL_MEND_H
#define NVWAL_RECEIVEWAL_MEND_H

#include "core/ring/ring.h"

extern bool ResumeSegment(const NvwalRing *ring, NvwalError *err);
extern void MendShortSegments(size_t segment_size);

#endif /* NVWAL_RECEIVEWAL_MEND_H */
