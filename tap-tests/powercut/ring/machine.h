/*
 * machine.h
 *	  A computer in memory, whose processes can be killed and whose power can fail.
 *
 * Each file and each directory entry has two values: the one that programs see,
 * and the durable one.  The build redirects the ring code's calls of NAME to
 * sim_NAME wherever this directory defines that, so core/ring and the RDMA
 * sender and receiver run unchanged.
 */
#ifndef POWERCUT_MACHINE_H
#define POWERCUT_MACHINE_H

#include "core/ring/medium.h"
#include "tap-tests/powercut/tear.h"

#define SIMULATE(name) extern __typeof__(name) sim_##name

#define DATA_DIRECTORY "/data"
#define WAL_DIRECTORY "/data/pg_wal"
#define RING_DIRECTORY "/pmem"
#define RING_PATH "/pmem/ring"

#define MAX_CAPACITY (4 * NVWAL_MB)
#define MAX_FILE_SIZE (NVWAL_HEADER_SIZE + MAX_CAPACITY)
#define MAX_FILES 32
#define NO_FILE 0

/* A fence covers only the flushes of its own process. */
typedef enum Process
{
	POSTMASTER,
	WRITER,
	OTHER_WRITER,
	DRAINER,
	ADAPTER, /* with the primary behind it */
	NPROCESSES,
} Process;

/* Bytes beyond a length are zero. */
typedef struct File
{
	size_t length;
	size_t durable_length;
	size_t extent; /* the greatest length so far */
	char cached[MAX_FILE_SIZE] pg_attribute_aligned(NVWAL_HEADER_PAGE);
	char durable[MAX_FILE_SIZE];
} File;

typedef struct Entry
{
	char path[64];
	int file;
	int durable_file;
} Entry;

typedef struct Flushes
{
	int count;
	struct
	{
		size_t start;
		size_t length;
	} ranges[16];
} Flushes;

typedef struct Machine
{
	NvwalMediumKind medium;
	Process process; /* the one that is running */
	uint64 tokens;
	Entry entries[MAX_FILES];
	Flushes unfenced[NPROCESSES];
	char flushed[MAX_FILE_SIZE]; /* each line of the ring as it was last flushed */
	File files[MAX_FILES];		 /* last, and [NO_FILE] is not used */
} Machine;

extern Machine machine;

/* machine.c */
extern void ResetMachine(NvwalMediumKind medium);
extern void CopyMachine(Machine *to, const Machine *from);
extern Entry *FindEntry(const char *path);
extern File *FindFile(const char *path);
extern Entry *AddEntry(const char *path);
extern File *CreateFile(const char *path);
extern void SetLength(File *file, size_t length);
extern void SyncFile(File *file);
extern void SyncEntry(Entry *entry);
extern void KillProcesses(void);
extern void CutPower(Luck *luck);

/* pmem.c */
extern void PersistRemotely(const void *address, size_t length);

/* schedule.c */
typedef void (*Action)(void);

extern bool RunUntil(Action action, int step);
extern void RunAs(Process process, Action action);
extern void Preempt(int steps, Process process, Action action);
extern void PersistenceStep(void);

/* explore.c */
pg_noreturn extern void Violation(const char *fmt, ...) pg_attribute_printf(1, 2);

#endif /* POWERCUT_MACHINE_H */
