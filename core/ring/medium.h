/*
 * medium.h
 *	  The file or device that a ring lies on.
 */
#ifndef NVWAL_MEDIUM_H
#define NVWAL_MEDIUM_H

#include "core/ring/error.h"
#include "core/ring/format.h"
#include "core/ring/platform.h"

/* For hints */
#ifdef FRONTEND
#define NVWAL_EMULATE_SWITCH "--nvwal-emulate"
#define NVWAL_MEMORY_SWITCH "--nvwal-memory"
#define NVWAL_SIZE_SWITCH "--nvwal-size"
#else
#define NVWAL_EMULATE_SWITCH "nvwal_emulate = on"
#define NVWAL_MEMORY_SWITCH "nvwal_memory = on"
#define NVWAL_SIZE_SWITCH "nvwal_size"
#endif

typedef enum NvwalMediumKind
{
	NVWAL_MEDIUM_FILE,	/* made durable by msync */
	NVWAL_MEDIUM_FSDAX, /* this and the next two, by flush instructions */
	NVWAL_MEDIUM_DEVDAX,
	NVWAL_MEDIUM_EMULATED, /* not persistent memory, but treated as such */
	NVWAL_MEDIUM_MEMORY,   /* outlasts a process and not a reboot, so nothing is flushed */
} NvwalMediumKind;

typedef struct NvwalMedium
{
	char path[MAXPGPATH];
	int fd; /* holds the lock; -1 when closed */
	int flags;
	NvwalFileId id;
	NvwalPlatform platform; /* when it was opened */
	NvwalAlarms alarms;
	bool is_device;
	bool emulate;
	bool memory;
	bool created;  /* NvwalMediumOpen() made the file */
	bool imagined; /* it only rehearsed that, and "fd" is the file's directory */

	/* The whole medium, mapped.  An empty file has no mapping. */
	char *base;
	size_t length;
	NvwalMediumKind kind;

	NvwalHolder *holder; /* a device's second lock, once its header is known to have one */
	pid_t held_by;		 /* the process that took that through this mapping, or 0 */
} NvwalMedium;

/* Flags for NvwalMediumOpen() */
#define NVWAL_OPEN_CREATE 0x01
#define NVWAL_OPEN_EMULATE 0x02
#define NVWAL_OPEN_PEEK 0x04	 /* take no lock; the caller changes nothing */
#define NVWAL_OPEN_VOLATILE 0x08 /* let in memory that is not saved; for reading and draining */
#define NVWAL_OPEN_REHEARSE 0x10 /* fail as the real thing would, but create and lock nothing */
#define NVWAL_OPEN_MEMORY \
	0x20 /* insist on a memory file system, and create missing folders there */

extern bool NvwalMediumOpen(NvwalMedium *medium, const char *path, int flags, NvwalError *err);
extern bool NvwalMediumLockDevice(NvwalMedium *medium, NvwalError *err);
extern bool NvwalMediumIsHeld(const NvwalMedium *medium);
extern bool NvwalMediumCheckRoom(const NvwalMedium *medium, size_t length, NvwalError *err);
extern bool NvwalMediumResize(NvwalMedium *medium, size_t length, NvwalError *err);
extern void NvwalMediumAskForHugePages(const NvwalMedium *medium);
extern void NvwalMediumClose(NvwalMedium *medium);
extern void NvwalMediumAbandon(NvwalMedium *medium);
extern bool NvwalMediumCheckSaved(const NvwalMedium *medium, NvwalError *err);
extern NvwalPlatform NvwalMediumPlatform(const NvwalMedium *medium);
extern const char *NvwalMediumName(const NvwalMedium *medium);

#endif /* NVWAL_MEDIUM_H */
