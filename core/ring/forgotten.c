/*
 * forgotten.c
 *	  Recording that a directory has gone on without its ring.
 */
#include "c.h"

#include <unistd.h>

#include "core/ring/files.h"
#include "core/ring/forgotten.h"

static const char explanation[] =
	"This directory has gone on without its ring.  Its owner removes this file when\n"
	"it has begun a new timeline, or has caught up as a replica.\n";

/* Returns "path", which has room for MAXPGPATH bytes. */
static char *
forgotten_path(const char *wal_directory, char *path)
{
	snprintf(path, MAXPGPATH, "%s/%s", wal_directory, NVWAL_FORGOTTEN_FILE);
	return path;
}

bool
NvwalHasForgotten(const char *wal_directory)
{
	char path[MAXPGPATH];

	return access(forgotten_path(wal_directory, path), F_OK) == 0;
}

/* This must be durable before the marker goes. */
bool
NvwalSetForgotten(const char *wal_directory, NvwalError *err)
{
	char path[MAXPGPATH];

	return NvwalCreateFile(forgotten_path(wal_directory, path), explanation, strlen(explanation),
						   err);
}

bool
NvwalClearForgotten(const char *wal_directory, NvwalError *err)
{
	char path[MAXPGPATH];

	return NvwalRemoveFile(forgotten_path(wal_directory, path), err);
}
