/*
 * undo.c
 *	  The list of what a backup has made, and removing it after a failure.
 *
 * Only pg_basebackup learns where the tablespaces go, yet nvwal-basebackup must
 * remove them if pg_basebackup is killed or the copy does not verify.  So the
 * list is a file in memory, which a supervising parent can share.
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

#define LIST_VARIABLE "NVWAL_BASEBACKUP_UNDO_FD"

/* The walsender of a backup that just died holds its slot for a moment. */
#define SQLSTATE_OBJECT_IN_USE "55006"
#define DROP_ATTEMPTS 100
#define DROP_RETRY_USEC 100000L

typedef struct Entry
{
	NvwalUndoKind kind;
	char name[MAXPGPATH];
} Entry;

static int list = -1;
static pid_t supervisor;

/* Start a list, or join the one that our parent shares. */
void
NvwalUndoBegin(void)
{
	const char *inherited = getenv(LIST_VARIABLE);

	if (inherited != NULL)
		supervisor = getppid();
	list = inherited != NULL ? atoi(inherited) : memfd_create("nvwal undo list", 0);
	if (list < 0)
		pg_fatal("could not create a file in memory: %m");
}

/* Have our children add to our list, and leave the undoing to us. */
void
NvwalUndoShare(void)
{
	char number[16];

	snprintf(number, sizeof(number), "%d", list);
	if (setenv(LIST_VARIABLE, number, 1) != 0)
		pg_fatal("could not set environment variable %s: %m", LIST_VARIABLE);
}

void
NvwalUndoNote(NvwalUndoKind kind, const char *name)
{
	Entry entry = {.kind = kind};

	/* A name that was cut short could be something else's. */
	if (strlcpy(entry.name, name, sizeof(entry.name)) >= sizeof(entry.name))
		pg_fatal("path \"%s\" is too long", name);
	if (write(list, &entry, sizeof(entry)) != sizeof(entry))
		pg_fatal("could not write to a file in memory: %m");
}

/* Note the missing directories above "path", outermost first. */
static void
note_parents(const char *path)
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
		note_parents(path);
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
		ok = ring.medium.length == 0 || NvwalRingDiscard(&ring, &err);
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
undo_entry(const Entry *entry, bool *keep_directories)
{
	switch (entry->kind)
	{
		case NVWAL_UNDO_PARENT:
			(void) rmdir(entry->name);
			return true;
		case NVWAL_UNDO_DIRECTORY:
		case NVWAL_UNDO_CONTENTS:
			return undo_directory(entry, *keep_directories);
		case NVWAL_UNDO_RING_FILE:
		case NVWAL_UNDO_RING:
			return undo_ring(entry);
		case NVWAL_UNDO_SLOT:
			return undo_slot(entry->name);
		case NVWAL_UNDO_KEEP:
			*keep_directories = true;
			return true;
	}
	return false;
}

/*
 * Remove what is on the list, newest first, unless a supervisor is there to do
 * it.  Returns false if something had to be left behind.
 */
bool
NvwalUndo(bool keep_directories)
{
	bool complete = true;
	Entry entry;

	if (list < 0 || (supervisor != 0 && supervisor == getppid()))
		return true;
	for (off_t i = lseek(list, 0, SEEK_END) / (off_t) sizeof(entry); i > 0; i--)
	{
		if (pg_pread(list, &entry, sizeof(entry), (i - 1) * (off_t) sizeof(entry)) !=
				sizeof(entry) ||
			!undo_entry(&entry, &keep_directories))
			complete = false;
	}
	return complete;
}
