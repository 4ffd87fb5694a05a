/*
 * directory.h
 *	  The directory and the ring that a command works on, and how they stand.
 */
#ifndef NVWALCTL_DIRECTORY_H
#define NVWALCTL_DIRECTORY_H

#include "core/ring/config.h"
#include "core/ring/header.h"
#include "core/ring/ownership.h"
#include "tools/nvwalctl/nvwalctl.h"

typedef struct Directory
{
	char *path; /* absolute, with no symbolic links */
	char *wal_path;
	char *given_ring; /* --nvwal-path, made absolute; or NULL */

	/* As in NvwalSetup */
	const char *config_file;
	NvwalConfig config;
	NvwalConfig options;
	bool config_complete;
	NvwalError config_error;
} Directory;

typedef struct Judgement
{
	bool refused;
	NvwalError refusal;

	/* If this is set, pg_wal has all the WAL, and a refusal is about someone else's ring. */
	bool self_contained;

	bool no_wal; /* pg_wal is missing or empty */
	NvwalDirectory says;
	NvwalSegments segments;
	const char *ring_path; /* NULL if the directory names none */
} Judgement;

/* A running server may change its files and its ring between our reads of them. */
#define JUDGE_ATTEMPTS 5
#define JUDGE_RETRY_USEC 20000L

/* ring.c */
extern NvwalRing *NewRing(void);
extern bool OpenRing(NvwalRing *ring, const char *path, int flags, NvwalError *err);
extern bool ReadRing(NvwalRing *ring, bool *found, NvwalError *err);
extern NvwalRing *LoadRing(const char *path, int flags);
extern bool RingIsHeld(const NvwalRing *ring);
extern NvwalSeam EndOfWal(const NvwalRing *ring);
extern void HideWalFrom(const NvwalRing *ring, XLogRecPtr position);
extern void OutputRing(const NvwalRing *ring);
extern void OutputWindow(const NvwalRing *ring);
extern void OutputRange(const char *ring_path, XLogRecPtr from, XLogRecPtr to);

/* directory.c */
extern Directory *OpenDirectory(const Arguments *arguments);

/* The parts of that */
extern Directory *LocateDirectory(const Arguments *arguments);
extern void RequireDataDirectory(const Directory *directory);

extern const char *ConfiguredValue(const Directory *directory, const char *name);
extern bool MeansOn(const char *value);
extern const char *ConfiguredRing(const Directory *directory);
extern bool ConfiguredForMemory(const Directory *directory);
extern bool ConfiguredForTrial(const Directory *directory);
extern bool HasMemoryRing(const Directory *directory);
extern const char *FindRing(const Directory *directory);
extern bool WeOwn(const Directory *directory);
extern bool HasCopiedPidFile(const Directory *directory, NvwalError *err);
extern pid_t RunningServer(const Directory *directory);
extern void RequireStopped(const Directory *directory);
extern void PrepareToWrite(const Directory *directory);

/* judge.c */
extern Judgement Judge(const Directory *directory, NvwalRing *ring, int open_flags);
extern Judgement Observe(const Directory *directory, NvwalRing *ring, bool *runs);

/* The parts of those */
extern NvwalClaim ClaimOf(const Directory *directory, const char *ring_path);
extern Judgement Appraise(const Directory *directory, NvwalRing *ring, int open_flags);
extern void RequireWal(const Directory *directory, const Judgement *judgement);
extern void RequireAccess(const Directory *directory, Judgement *judgement);

/* forecast.c */
extern bool CanForecast(const Directory *directory);
extern bool ForecastStart(const char *argv0, const Directory *directory, NvwalError *err);
extern bool ForecastNewRing(const char *argv0, const Directory *directory, const char *path,
							NvwalError *err);

/* may_lead.c */
extern bool MayLead(const Directory *directory, const Judgement *judgement, NvwalError *err);
extern bool MustNotLead(const Directory *directory, NvwalError *err);

/* replica.c */
extern bool IsReplicaFolder(const Directory *directory);
extern bool ReplicaIsRunning(const Directory *directory);
extern Judgement AppraiseReplica(const Directory *directory, NvwalRing *ring);

/* drain_stopped.c */
extern bool SetArchiveStatus(const Directory *directory, const char *name, bool primary,
							 NvwalError *err);
extern void DrainDirectory(const Directory *directory, bool dry_run);
extern void DrainIntactWal(const Directory *directory, const NvwalRing *ring,
						   NvwalSegments segments, XLogRecPtr intact_end);

/* rescue.c */
extern bool CanSaveWal(const NvwalRing *ring, const char *directory, NvwalError *err);
extern void SaveWal(const NvwalRing *ring, char *directory);

/* discard.c */
extern void GiveUpRing(const Directory *directory, NvwalRing *ring);
extern void WarnOfCorruption(void);

static inline bool
RingIsLoaded(const NvwalRing *ring)
{
	return ring->capacity != 0;
}

static inline uint64
UndrainedBytes(const NvwalRing *ring)
{
	return NvwalRingDurable(ring) - NvwalRingDrained(ring);
}

/* Has it lost a memory ring while it was exposed, and not been started since? */
static inline bool
HasLostMemory(const Judgement *judgement)
{
	return judgement->says.memory_gone && judgement->says.marker.exposed;
}

/* Is it one that stock PostgreSQL refuses?  That accepts any name with a dot. */
static inline bool
IsNvwalSetting(const NvwalSetting *setting)
{
	return pg_strncasecmp(setting->name, "nvwal_", strlen("nvwal_")) == 0 &&
		strchr(setting->name, '.') == NULL;
}

#endif /* NVWALCTL_DIRECTORY_H */
