/*
 * pace.h
 *	  Deciding whether to poll, nap or sleep while waiting for a stream.
 *
 * To wake a sleeping process takes many times as long as the work that it then
 * does for a commit.  So a process that expects news within microseconds polls for
 * it, and one whose news is not urgent naps, and is not woken at all.  Either is
 * only a prelude: a caller that has no news afterwards sleeps as it always would,
 * so no wake-up can be lost here.
 */
#ifndef NVWAL_PACE_H
#define NVWAL_PACE_H

/* In microseconds */
#define NVWAL_DEFAULT_POLL_LIMIT 300
#define NVWAL_MAX_POLL_LIMIT 10000
#define NVWAL_NAP_USEC 2000

/* What a process has learned about one kind of wait.  It starts as zeros. */
typedef struct NvwalPace
{
	int64 last_wait; /* when the last one began, in microseconds */
	int64 balance;	 /* what polling has gained or lost */
} NvwalPace;

typedef bool (*NvwalHasNews)(void *argument);

extern bool NvwalIsBusy(NvwalPace *pace);
extern bool NvwalPollBriefly(NvwalPace *pace, int limit, NvwalHasNews has_news, void *argument);
extern bool NvwalIsReadable(int fd);

#endif /* NVWAL_PACE_H */
