/*
 * deadline.h
 *	  Time limits for the set-up of an RDMA connection, since librpma has none.
 */
#ifndef NVWAL_RDMA_DEADLINE_H
#define NVWAL_RDMA_DEADLINE_H

#include <time.h>

#include "rdma/api.h"

#define NVWAL_UNREACHABLE_HINT \
	"Check that the two servers reach each other over RDMA, with \"rping\"."

static inline int64
NvwalDeadline(long timeout_ms)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64) now.tv_sec * 1000 + now.tv_nsec / 1000000 + timeout_ms;
}

/* Wait for "fd" once.  Fails if the deadline has passed. */
static inline bool
NvwalWaitUntil(NvwalRdmaWait wait, int fd, int64 deadline, NvwalError *err)
{
	int64 left = deadline - NvwalDeadline(0);

	if (left > 0)
	{
		wait(fd, left);
		return true;
	}
	NvwalFail(err, NVWAL_ERROR_CONNECTION, "timed out while setting up RDMA");
	return NvwalHint(err, NVWAL_UNREACHABLE_HINT);
}

#endif /* NVWAL_RDMA_DEADLINE_H */
