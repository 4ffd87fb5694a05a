/*
 * note.c
 *	  The note that backs the marker in a WAL-only replica's folder.
 */
#include "postgres_fe.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#include "core/frontend/note.h"

#define NOTE_ATTRIBUTE "user.nvwal_ring"
#define EXPOSED_ATTRIBUTE "user.nvwal_exposed"
#define FORGOTTEN_ATTRIBUTE "user.nvwal_forgotten"
#define NOTE_SIZE (MAXPGPATH + 8)

NvwalNote
NvwalReadNote(const char *folder)
{
	char text[NOTE_SIZE] = {0};
	char exposure[sizeof("yes")] = {0};
	NvwalNote note = {.forgotten = getxattr(folder, FORGOTTEN_ATTRIBUTE, NULL, 0) >= 0};
	struct stat st;
	char *rest;

	if (getxattr(folder, NOTE_ATTRIBUTE, text, sizeof(text) - 1) < 0)
	{
		/* Only the owner of a sticky directory may set its attributes. */
		note.unsupported = errno == ENOTSUP || (stat(folder, &st) == 0 && (st.st_mode & S_ISVTX));
		return note;
	}
	note.mode = strtoul(text, &rest, 8);
	note.ring_path = pg_strdup(rest + strspn(rest, " "));
	note.memory = getxattr(folder, EXPOSED_ATTRIBUTE, exposure, sizeof(exposure) - 1) >= 0;
	note.exposed = note.memory && strcmp(exposure, "no") != 0;
	return note;
}

/* By its file, or by the attribute that backs that */
bool
NvwalFolderHasForgotten(const char *folder)
{
	return NvwalHasForgotten(folder) || getxattr(folder, FORGOTTEN_ATTRIBUTE, NULL, 0) >= 0;
}

static bool
set_attribute(const char *folder, const char *name, const char *value, int flags)
{
	return setxattr(folder, name, value, strlen(value), flags) == 0;
}

/*
 * Sets errno if it fails.  The next sync of the folder makes it durable.  A note with
 * no exposure says that its ring is needed, so that is what a failure leaves.
 */
bool
NvwalWriteNote(const char *folder, mode_t mode, const NvwalMarker *marker)
{
	char text[NOTE_SIZE];
	bool ok;
	int saved_errno;

	snprintf(text, sizeof(text), "%o %s", mode, marker->ring_path);
	if (!marker->memory)
		(void) removexattr(folder, EXPOSED_ATTRIBUTE);
	ok = (!marker->memory ||
		  set_attribute(folder, EXPOSED_ATTRIBUTE, marker->exposed ? "yes" : "no", 0)) &&
		set_attribute(folder, NOTE_ATTRIBUTE, text, 0);
	saved_errno = errno;
	if (!ok)
		(void) removexattr(folder, EXPOSED_ATTRIBUTE);
	errno = saved_errno;
	return ok;
}

/* The folder has all of the ring's WAL, and the marker is about to go. */
void
NvwalNoteDrained(const char *folder)
{
	(void) set_attribute(folder, EXPOSED_ATTRIBUTE, "no", XATTR_REPLACE);
}

/* Call this before making or removing the file, which syncs the folder. */
void
NvwalNoteForgotten(const char *folder, bool forgotten)
{
	if (forgotten)
		(void) set_attribute(folder, FORGOTTEN_ATTRIBUTE, "yes", 0);
	else
		(void) removexattr(folder, FORGOTTEN_ATTRIBUTE);
}

/* If this is not durable, the ring says that the note is out of date, or NvwalNoteDrained() has. */
void
NvwalClearNote(const char *folder)
{
	(void) removexattr(folder, NOTE_ATTRIBUTE);
	(void) removexattr(folder, EXPOSED_ATTRIBUTE);
}
