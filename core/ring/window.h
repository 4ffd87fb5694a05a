/*
 * window.h
 *	  How much acknowledged WAL a memory ring may keep from the disk, and how long.
 *
 * The *window* is the WAL that has been acknowledged and is not drained yet.  It is
 * what is lost if every copy loses power, so it never spans more than the drain
 * interval: whoever finds it older than that waits for the drain instead.
 *
 * Times are in microseconds, by a clock that all processes share until a reboot.
 */
#ifndef NVWAL_WINDOW_H
#define NVWAL_WINDOW_H

#include "core/ring/ring.h"

/* In milliseconds */
#define NVWAL_DEFAULT_DRAIN_INTERVAL 10
#define NVWAL_MAX_DRAIN_INTERVAL 10000

/*
 * A machine that loses power closes no connection.  So an exposed owner (marker.h)
 * looks at the time this often, pings a peer that has been silent, and then takes
 * it for lost.  A mistake costs only two writes of the marker.  In milliseconds.
 */
#define NVWAL_PEER_CHECK 100
#define NVWAL_PEER_PING 200
#define NVWAL_PEER_LOST 600

extern int64 NvwalClock(void);

/* Any number of processes may call these at once. */
extern bool NvwalWindowAdmits(const NvwalRing *ring, XLogRecPtr position, int interval_ms);
extern uint64 NvwalWindowSize(const NvwalRing *ring, int64 *age);

/* For the drain */
extern void NvwalWindowFollow(const NvwalRing *ring, int64 time);

#endif /* NVWAL_WINDOW_H */
