/*
 * note.c
 *	  The note that backs the marker in a WAL-only replica's folder.
 */
#include "postgres_fe.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#include "core/frontend/note.h"

#define NOTE_ATTRIBUTE "user.nvwal_ring"
#define NOTE_SIZE (MAXPGPATH + 8)

NvwalNote
NvwalReadNote(const char *folder)
{
	char text[NOTE_SIZE] = {0};
	NvwalNote note = {0};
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
	return note;
}

/* Sets errno if it fails.  The next sync of the folder makes it durable. */
bool
NvwalWriteNote(const char *folder, mode_t mode, const char *ring_path)
{
	char text[NOTE_SIZE];
	int length = snprintf(text, sizeof(text), "%o %s", mode, ring_path);

	return setxattr(folder, NOTE_ATTRIBUTE, text, length, 0) == 0;
}

/* If this is not durable, the ring says that the note is out of date. */
void
NvwalClearNote(const char *folder)
{
	(void) removexattr(folder, NOTE_ATTRIBUTE);
}
