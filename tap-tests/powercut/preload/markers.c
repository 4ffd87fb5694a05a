/*
 * markers.c
 *	  The small files of core/ring/marker.h, which also last only once they are synced.
 *
 * Each is written under a temporary name and then renamed.  Its note in unnamed/
 * is the file that was there when pg_wal was last synced, or is empty if none was.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "tap-tests/powercut/preload/preload.h"

#define PREFIX XLOGDIR "/nvwal_"

INTERPOSE(unlink);

/* The last part of the path of such a file, or of its temporary; NULL for any other. */
const char *
MarkerName(const char *path)
{
	const char *tail = strstr(path, PREFIX);

	return tail != NULL ? tail + sizeof(XLOGDIR) : NULL;
}

static void
copy_file(const char *from, const char *to, int flags)
{
	size_t size;
	char *contents = MapFile(from, &size);
	int fd = open(to, O_WRONLY | O_CREAT | flags, 0600);

	Require(fd >= 0 ? size == 0 || write(fd, contents, size) == (ssize_t) size : errno == EEXIST,
			to);
	if (fd >= 0)
		close(fd);
	if (contents != NULL)
		munmap(contents, size);
}

/* The caller holds the lock, and is about to replace or remove the file. */
static void
remember(const char *path)
{
	char note[MAXPGPATH];

	copy_file(path, StatePath(note, "unnamed", MarkerName(path)), O_EXCL);
}

/* Whether the contents were synced goes along with them. */
int
RenameMarker(const char *from, const char *to)
{
	char old_note[MAXPGPATH];
	char new_note[MAXPGPATH];
	int result;

	PersistenceStep();
	LockState();
	remember(to);
	REAL(unlink)(StatePath(new_note, "unsynced", MarkerName(to)));
	REAL(rename)(StatePath(old_note, "unsynced", MarkerName(from)), new_note);
	result = REAL(rename)(from, to);
	UnlockState();
	return result;
}

int
sim_unlink(const char *path)
{
	int result;

	if (MarkerName(path) == NULL || access(path, F_OK) != 0)
		return REAL(unlink)(path);
	PersistenceStep();
	LockState();
	remember(path);
	result = REAL(unlink)(path);
	UnlockState();
	return result;
}

void
LoseMarkerContents(const char *path, Luck *luck)
{
	Require(Survives(luck) || truncate(path, 0) == 0 || errno == ENOENT, path);
}

void
LoseMarkerName(const char *note, const char *path, Luck *luck)
{
	struct stat st;

	if (Survives(luck))
		return;
	Require(stat(note, &st) == 0, note);
	if (st.st_size > 0)
		copy_file(note, path, O_TRUNC);
	else
		REAL(unlink)(path);
}
