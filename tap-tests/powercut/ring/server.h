/*
 * server.h
 *	  What a server does with its ring, as actions that can be interrupted.
 */
#ifndef POWERCUT_SERVER_H
#define POWERCUT_SERVER_H

#include "common/pg_prng.h"
#include "core/ring/ring.h"

typedef enum Role
{
	DIRECT_PRIMARY,
	STAGED_PRIMARY,
	TCP_STANDBY,
	PERSISTING_STANDBY, /* this and the next stream over RDMA */
	DIRECT_WRITE_STANDBY,
} Role;

typedef struct Server
{
	/* These outlast a crash. */
	Role role;
	uint64 capacity;
	pg_prng_state random;

	bool running;
	NvwalRing ring;
	NvwalShared shared;
	XLogRecPtr stream_start;
	XLogRecPtr inserted; /* in direct mode, WAL below this lies in the ring */
} Server;

extern Server server;

extern void ResetServer(Role role, uint64 seed);
extern void ServerDies(void);
extern void Must(bool succeeded, const NvwalError *error);
extern uint64 RandomBetween(uint64 low, uint64 high);
extern XLogRecPtr SomewhereIn(XLogRecPtr start, XLogRecPtr end);
extern void Acknowledge(XLogRecPtr position);

/* For a server that is not running */
extern void Recover(void);
extern void Start(void);
extern void Grow(void);
extern void Shrink(void);
extern void Discard(void);

/* For one that is */
extern void Commit(void);
extern void Fill(void);
extern void Drain(void);
extern void Checkpoint(void);
extern void ShutDown(void);

/* These do nothing on a primary. */
extern void Reconnect(void);
extern void FollowTimeline(void);
extern void Promote(void);

/* And this does nothing without RDMA. */
extern void SwitchMethod(void);

#endif /* POWERCUT_SERVER_H */
