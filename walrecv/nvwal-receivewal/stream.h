/*
 * stream.h
 *	  Streaming into the ring, for as long as one connection lasts.
 */
#ifndef NVWAL_RECEIVEWAL_STREAM_H
#define NVWAL_RECEIVEWAL_STREAM_H

#include "core/ring/ring.h"
#include "walrecv/nvwal-receivewal/start.h"

extern void LimitSilence(PGconn *server);
extern void StreamIntoRing(PGconn *server, const NvwalRing *ring, const StartPoint *start);

#endif /* NVWAL_RECEIVEWAL_STREAM_H */
