/*
 * preload.h
 *	  A library that, preloaded into an ordinary build of the server, keeps
 *	  track of what a power cut would take from its ring and its pg_wal.
 *
 * The server's own files play the part of the CPU's caches and the page cache.
 * What is durable is recorded in the directory that $POWERCUT_STATE names:
 *
 *	  power		  a Power, shared with the test
 *	  ring		  a link to the ring
 *	  medium	  the ring as far as it was flushed and fenced
 *	  unsynced/	  for each segment, what its writes since the last sync replaced
 *	  unnamed/	  the segments that appeared since pg_wal was last synced
 *
 * The last two also have notes on the marker and its kin; see markers.c.  A memory
 * ring is never flushed, and the test removes it.
 *
 * The test kills the server.  If it then loads this with $POWERCUT_SEED set, that
 * was a power cut: the files go back to what was durable, and a random part of
 * the rest.  Other files lose nothing, which is the worst case for data pages,
 * since they must never be ahead of the WAL.
 */
#ifndef POWERCUT_PRELOAD_H
#define POWERCUT_PRELOAD_H

#include <dlfcn.h>

#include "tap-tests/powercut/tear.h"

/* Declare sim_NAME as what the server gets when it calls NAME. */
#define INTERPOSE(name) extern __typeof__(name) sim_##name __asm__(#name)
#define REAL(name) ((__typeof__(name) *) dlsym(RTLD_NEXT, #name))

static inline void
Require(bool succeeded, const char *what)
{
	if (succeeded)
		return;
	fprintf(stderr, "power cut simulation: %s: %m\n", what);
	abort();
}

/* power.c */
extern char *StatePath(char *path, const char *directory, const char *name);
extern void *MapFile(const char *path, size_t *length);
extern void PersistenceStep(void);
extern void LockState(void);
extern void UnlockState(void);

/* pmem.c */
extern void SimulatePmem(void);
extern void CutRing(Luck *luck);

/* markers.c */
extern const char *MarkerName(const char *path);
extern int RenameMarker(const char *from, const char *to);
extern void LoseMarkerContents(const char *path, Luck *luck);
extern void LoseMarkerName(const char *note, const char *path, Luck *luck);

/* pg_wal.c */
extern void CutSegments(const char *data_directory, Luck *luck);

#endif /* POWERCUT_PRELOAD_H */
