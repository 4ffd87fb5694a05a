/*
 * undo.c
 *	  The list of what a backup has made, and removing it after a failure.
 *
 * Only pg_basebackup learns where the tablespaces go, yet nvwal-basebackup must
 * remove them if pg_basebackup is killed or the copy does not verify.  So the
 * list is in memory that a parent shares with the child that takes the backup.
 */
#include "postgres_fe.h"

#include <sys/mman.h>
#include <unistd.h>

#include "basebackup/source.h"
#include "basebackup/undo.h"
#include "common/logging.h"
#include "core/frontend/report.h"
#include "core/ring/header.h"
#include "streamutil.h"

/* About one for each tablespace.  Memory that is not written to costs nothing. */
#define MAX_ENTRIES 65536

/* The walsender of a backup that just died holds its slot for a moment. */
#define SQLSTATE_OBJECT_IN_USE "55006"
#define DROP_ATTEMPTS 100
#define DROP_RETRY_USEC 100000L

typedef struct Entry
{
	NvwalUndoKind kind;
	char name[MAXPGPATH];
} Entry;

typedef struct UndoList
{
	pid_t owner;
	bool keep_directories;
	int count;
	Entry entries[MAX_ENTRIES];
} UndoList;

static UndoList *list;

/* Start a list, unless our parent has. */
void
NvwalUndoBegin(void)
{
	if (list != NULL)
		return;
	list = mmap(NULL, sizeof(UndoList), PROT_READ | PROT_WRITE,
				MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (list == MAP_FAILED)
	{
		list = NULL;
		pg_fatal("could not map shared memory: %m");
	}
	list->owner = getpid();
}

void
NvwalUndoNote(NvwalUndoKind kind, const char *name)
{
	Entry *entry = &list->entries[list->count];

	if (list->count == MAX_ENTRIES)
		pg_fatal("the backup has too many directories");

	/* A name that was cut short could be something else's, so the entry counts only when whole. */
	entry->kind = kind;
	if (strlcpy(entry->name, name, sizeof(entry->name)) >= sizeof(entry->name))
		pg_fatal("path \"%s\" is too long", name);
	list->count++;
}

/* Note the missing directories above "path", outermost first. */
void
NvwalUndoNoteParents(const char *path)
{
	char *parent = pg_strdup(path);

	for (char *slash = strchr(parent + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/'))
	{
		*slash = '\0';
		if (pg_check_dir(parent) == 0)
			NvwalUndoNote(NVWAL_UNDO_PARENT, parent);
		*slash = '/';
	}
	pg_free(parent);
}

/* Call this before making or filling a directory.  One in use is not noted. */
void
NvwalUndoNoteDirectory(const char *path)
{
	int state = path[0] != '\0' ? pg_check_dir(path) : -1;

	if (state == 0)
	{
		NvwalUndoNoteParents(path);
		NvwalUndoNote(NVWAL_UNDO_DIRECTORY, path);
	}
	else if (state == 1)
		NvwalUndoNote(NVWAL_UNDO_CONTENTS, path);
}

static bool
undo_directory(const Entry *entry, bool keep)
{
	bool whole = entry->kind == NVWAL_UNDO_DIRECTORY;
	int state = pg_check_dir(entry->name);

	if (state == 0 || (state == 1 && !whole))
		return true;
	if (keep)
	{
		pg_log_info("directory \"%s\" not removed", entry->name);
		return true;
	}
	pg_log_info("removing %sdirectory \"%s\"", whole ? "" : "contents of ", entry->name);
	return rmtree(entry->name, whole);
}

/* This takes the ring's lock, so it spares one that a server has taken since. */
static bool
undo_ring(const Entry *entry)
{
	NvwalRing ring = {0};
	NvwalError err;
	bool ok = true;

	if (access(entry->name, F_OK) != 0)
		return true;
	if (!NvwalMediumOpen(&ring.medium, entry->name, NVWAL_OPEN_EMULATE, &err))
	{
		NvwalLogError(&err);
		return false;
	}

	pg_log_info("removing ring \"%s\"", entry->name);
	if (entry->kind == NVWAL_UNDO_RING)
		ok = ring.medium.length == 0 ||
			(NvwalMediumLockDevice(&ring.medium, &err) && NvwalRingDiscard(&ring, &err));
	else if (unlink(entry->name) != 0)
		ok = NvwalFail(&err, NVWAL_ERROR_SYSTEM, "could not remove ring \"%s\": %m", entry->name);
	if (!ok)
		NvwalLogError(&err);
	NvwalMediumClose(&ring.medium);
	return ok;
}

static bool
drop_slot(PGconn *source, const char *name)
{
	PQExpBuffer command = createPQExpBuffer();
	bool dropped = false;
	bool busy = true;

	appendPQExpBufferStr(command, "DROP_REPLICATION_SLOT ");
	AppendQuotedIdentifier(command, name);
	for (int i = 0; busy && i < DROP_ATTEMPTS; i++)
	{
		PGresult *result = PQexec(source, command->data);

		dropped = PQresultStatus(result) == PGRES_COMMAND_OK;
		busy = NvwalResultIs(result, SQLSTATE_OBJECT_IN_USE);
		PQclear(result);
		if (busy)
			pg_usleep(DROP_RETRY_USEC);
	}
	if (!dropped)
		pg_log_error("%s", PQerrorMessage(source));
	destroyPQExpBuffer(command);
	return dropped;
}

static bool
undo_slot(const char *name)
{
	PGconn *source;
	bool dropped;

	/* The source may be what failed, and nobody may be there to be asked. */
	setenv("PGCONNECT_TIMEOUT", "10", 0);
	dbgetpassword = -1;

	pg_log_info("dropping replication slot \"%s\"", name);
	source = GetConnection();
	dropped = source != NULL && drop_slot(source, name);
	PQfinish(source);
	if (!dropped)
	{
		pg_log_error("could not drop replication slot \"%s\"", name);
		pg_log_error_hint("The source keeps WAL for it until you run: "
						  "SELECT pg_drop_replication_slot('%s');",
						  name);
	}
	return dropped;
}

static bool
undo_entry(const Entry *entry)
{
	switch (entry->kind)
	{
		case NVWAL_UNDO_PARENT:
			(void) rmdir(entry->name);
			return true;
		case NVWAL_UNDO_DIRECTORY:
		case NVWAL_UNDO_CONTENTS:
			return undo_directory(entry, list->keep_directories);
		case NVWAL_UNDO_RING_FILE:
		case NVWAL_UNDO_RING:
			return undo_ring(entry);
		case NVWAL_UNDO_SLOT:
			return undo_slot(entry->name);
	}
	return false;
}

/*
 * Remove what is on the list, newest first, unless the parent that began it is
 * there to do so.  Returns false if something had to be left behind.
 */
bool
NvwalUndo(bool keep_directories)
{
	bool complete = true;

	if (list == NULL)
		return true;
	list->keep_directories |= keep_directories;
	if (list->owner == getppid())
		return true;
	for (int i = list->count - 1; i >= 0; i--)
		complete &= undo_entry(&list->entries[i]);
	return complete;
}
