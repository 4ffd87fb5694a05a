/*
 * replica.h
 *	  How the folder of a WAL-only replica stands with its ring.
 */
#ifndef NVWALCTL_REPLICA_H
#define NVWALCTL_REPLICA_H

#include "tools/nvwalctl/judge.h"

extern bool IsReplicaFolder(const Directory *directory);
extern bool ReplicaIsRunning(const Directory *directory);
extern Judgement AppraiseReplica(const Directory *directory, NvwalRing *ring);

#endif /* NVWALCTL_REPLICA_H */
