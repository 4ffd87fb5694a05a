/*
 * pg_wal.c
 *	  Segment files whose contents and names last only once they are synced.
 */
#include "postgres.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "tap-tests/powercut/preload/preload.h"

INTERPOSE(pwrite);
INTERPOSE(pwritev);
INTERPOSE(fsync);
INTERPOSE(fdatasync);
INTERPOSE(rename);

/* A file in unsynced/ is a series of these, each after the old bytes. */
typedef struct Overwritten
{
	size_t offset;
	size_t length;
} Overwritten;

typedef void (*Visitor)(const char *note, const char *segment, Luck *luck);

/* Returns "path", which has room for MAXPGPATH bytes. */
static char *
path_of(int fd, char *path)
{
	char link[32];
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	length = readlink(link, path, MAXPGPATH - 1);
	path[Max(length, 0)] = '\0';
	return path;
}

/* The last part of the path of a segment; NULL for any other file. */
static const char *
segment_name(const char *path)
{
	const char *tail = strstr(path, XLOGDIR "/");

	return tail != NULL && IsXLogFileName(tail + sizeof(XLOGDIR)) ? tail + sizeof(XLOGDIR) : NULL;
}

static void
append_note(const char *directory, const char *name, const struct iovec *parts, int count)
{
	char path[MAXPGPATH];
	int fd = open(StatePath(path, directory, name), O_WRONLY | O_CREAT | O_APPEND, 0600);

	Require(fd >= 0 && writev(fd, parts, count) >= 0, path);
	close(fd);
}

static void
before_write(int fd, size_t offset, size_t length)
{
	char path[MAXPGPATH];
	const char *name = segment_name(path_of(fd, path));
	Overwritten trailer = {offset, length};
	size_t size;
	char *contents;

	if (MarkerName(path) != NULL)
		append_note("unsynced", MarkerName(path), NULL, 0);
	if (name == NULL)
		return;
	PersistenceStep();
	contents = MapFile(path, &size);
	Require(offset + length <= size, "write beyond the end of a segment");
	LockState();
	append_note("unsynced", name,
				(struct iovec[]){{contents + offset, length}, {&trailer, sizeof(trailer)}}, 2);
	UnlockState();
	munmap(contents, size);
}

ssize_t
sim_pwrite(int fd, const void *data, size_t length, off_t offset)
{
	before_write(fd, offset, length);
	return REAL(pwrite)(fd, data, length, offset);
}

ssize_t
sim_pwritev(int fd, const struct iovec *parts, int count, off_t offset)
{
	size_t length = 0;

	for (int i = 0; i < count; i++)
		length += parts[i].iov_len;
	before_write(fd, offset, length);
	return REAL(pwritev)(fd, parts, count, offset);
}

int
sim_rename(const char *from, const char *to)
{
	const char *name = segment_name(to);
	int result;

	if (MarkerName(from) != NULL && MarkerName(to) != NULL)
		return RenameMarker(from, to);
	if (name == NULL)
		return REAL(rename)(from, to);
	PersistenceStep();
	LockState();
	append_note("unnamed", name, NULL, 0);
	result = REAL(rename)(from, to);
	UnlockState();
	return result;
}

/* Remove the notes in one of our directories, after visiting them if asked to. */
static void
consume_notes(const char *directory, Visitor visit, const char *data_directory, Luck *luck)
{
	char note[MAXPGPATH];
	char segment[MAXPGPATH];
	struct dirent **entries;
	int count = scandir(StatePath(note, directory, "."), &entries, NULL, alphasort);

	Require(count >= 0, note);
	for (int i = 0; i < count; i++)
	{
		const char *name = entries[i]->d_name;

		if (name[0] != '.')
		{
			StatePath(note, directory, name);
			snprintf(segment, sizeof(segment), "%s/" XLOGDIR "/%s", data_directory, name);
			if (visit != NULL)
				visit(note, segment, luck);
			unlink(note);
		}
		free(entries[i]);
	}
	free(entries);
}

/* The real call is left out: the machine that runs the test keeps its power. */
int
sim_fsync(int fd)
{
	char path[MAXPGPATH];
	char note[MAXPGPATH];
	const char *name = segment_name(path_of(fd, path));
	const char *last = strrchr(path, '/');

	if (name == NULL)
		name = MarkerName(path);
	if (name != NULL)
	{
		PersistenceStep();
		unlink(StatePath(note, "unsynced", name));
	}
	else if (last != NULL && strcmp(last + 1, XLOGDIR) == 0)
	{
		PersistenceStep();
		LockState();
		consume_notes("unnamed", NULL, "", NULL);
		UnlockState();
	}
	return 0;
}

int
sim_fdatasync(int fd)
{
	return sim_fsync(fd);
}

/* Take back the noted writes, the newest first. */
static void
undo(char *contents, const char *notes, size_t size)
{
	Overwritten old;

	while (size > 0)
	{
		size -= sizeof(old);
		memcpy(&old, notes + size, sizeof(old));
		size -= old.length;
		memcpy(contents + old.offset, notes + size, old.length);
	}
}

static void
lose_writes(const char *note, const char *segment, Luck *luck)
{
	size_t notes_size;
	size_t size;
	char *notes;
	char *contents;

	if (MarkerName(segment) != NULL)
	{
		LoseMarkerContents(segment, luck);
		return;
	}
	notes = MapFile(note, &notes_size);
	contents = MapFile(segment, &size);
	if (contents != NULL)
	{
		char *written = malloc(size);

		Require(written != NULL, "malloc");
		memcpy(written, contents, size);
		undo(contents, notes, notes_size);
		Tear(contents, written, size, luck);
		free(written);
	}
	munmap(notes, notes_size);
	munmap(contents, size);
}

static void
lose_name(const char *note, const char *segment, Luck *luck)
{
	if (MarkerName(segment) != NULL)
		LoseMarkerName(note, segment, luck);
	else if (!Survives(luck))
		unlink(segment);
}

void
CutSegments(const char *data_directory, Luck *luck)
{
	consume_notes("unsynced", lose_writes, data_directory, luck);
	consume_notes("unnamed", lose_name, data_directory, luck);
}
