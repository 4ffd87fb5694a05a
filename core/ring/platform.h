/*
 * platform.h
 *	  What the kernel knows of the memory behind a medium.
 */
#ifndef NVWAL_PLATFORM_H
#define NVWAL_PLATFORM_H

#include <poll.h>

#include "core/ring/error.h"

/* Will it keep what is flushed to it?  Of several answers, the last in this list counts. */
typedef enum NvwalPersistence
{
	NVWAL_PERSISTENCE_NONE, /* nothing rests on persistent memory */
	NVWAL_PERSISTENCE_OK,
	NVWAL_PERSISTENCE_UNKNOWN,
	NVWAL_PERSISTENCE_FAILED,
} NvwalPersistence;

typedef struct NvwalPlatform
{
	NvwalPersistence persistence;
	char reason[160];	/* if it is unknown or has failed */
	const char *remedy; /* if it has failed */

	bool has_region;	   /* it is what ndctl manages */
	bool lost_flushes;	   /* at the last power cut, in a module that does not count those */
	bool hides_bad_blocks; /* some may be listed where this user cannot see them */
} NvwalPlatform;

/* More than any platform interleaves */
#define NVWAL_MAX_MODULES 32

/* An open file for each module, on which the kernel signals that its health has changed */
typedef struct NvwalAlarms
{
	int count;
	struct pollfd files[NVWAL_MAX_MODULES];
} NvwalAlarms;

/* For NVWAL_PERSISTENCE_UNKNOWN.  The message takes the path and the reason. */
#define NVWAL_UNKNOWN_MESSAGE "it is unknown whether ring \"%s\" survives a power cut: %s"
#define NVWAL_UNKNOWN_HINT \
	"Before you trust it with commits, see it through a power cut with \"nvwalctl selftest\"."

extern NvwalPlatform NvwalAskPlatform(int fd, NvwalAlarms *alarms);
extern NvwalPlatform NvwalAskPlatformAgain(int fd, NvwalAlarms alarms);

/* NULL for NVWAL_PERSISTENCE_NONE */
static inline const char *
NvwalPersistenceName(const NvwalPlatform *platform)
{
	static const char *const names[] = {NULL, "ok", "unknown", "failed"};

	return names[platform->persistence];
}

#endif /* NVWAL_PLATFORM_H */
