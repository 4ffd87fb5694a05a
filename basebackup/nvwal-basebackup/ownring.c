/*
 * ownring.c
 *	  Recognizing the ring of the very standby that is being rebuilt.
 *
 * A cluster manager kills a standby, removes its directory and copies it again,
 * with nobody watching.  It must not overwrite just any ring that it finds.
 */
#include "postgres_fe.h"

#include <limits.h>

#include "basebackup/nvwal-basebackup/ownring.h"
#include "basebackup/source.h"
#include "core/ring/header.h"

/* Like realpath(), but the last component need not exist. */
static bool
resolve_directory(const char *directory, char *resolved)
{
	char *parent;
	char *name;
	bool found;

	if (realpath(directory, resolved) != NULL)
		return true;
	parent = make_absolute_path(directory);
	if (parent == NULL)
		exit(1);
	name = last_dir_separator(parent);
	*name++ = '\0';
	found = realpath(parent[0] != '\0' ? parent : "/", resolved) != NULL;
	if (found)
		snprintf(resolved + strlen(resolved), PATH_MAX - strlen(resolved), "%s%s",
				 strcmp(resolved, "/") == 0 ? "" : "/", name);
	free(parent);
	return found;
}

/*
 * Was the ring last used by the target directory, in the source's cluster?  If
 * it cannot be read, the answer is no, and pg_basebackup will say why.
 */
bool
IsOwnRing(PGconn *source, const Arguments *arguments)
{
	char *path = NvwalResolvePath(arguments->ring.path, arguments->data_directory);
	char directory[PATH_MAX];
	NvwalShared shared;
	NvwalRing ring = {.shared = &shared};
	NvwalError err;
	bool found = false;

	if (NvwalMediumOpen(&ring.medium, path, NVWAL_OPEN_PEEK | NVWAL_OPEN_EMULATE, &err))
	{
		if (!NvwalRingLoad(&ring, &found, &err))
			found = false;
		NvwalMediumClose(&ring.medium);
	}
	free(path);
	return found && resolve_directory(arguments->data_directory, directory) &&
		strcmp(shared.state.owner, directory) == 0 &&
		shared.state.system_identifier == NvwalSourceSystemIdentifier(source);
}
