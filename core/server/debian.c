/*
 * debian.c
 *	  Finding what Debian's packages have installed for their own PostgreSQL.
 *
 * To a cluster that Debian's server has run, "$libdir" and "$system" mean
 * Debian's directories.  So here each stands for two: ours and Debian's.  New
 * defaults for dynamic_library_path and extension_control_path would not do.
 * A cluster may set those itself, and they cover neither "$libdir/name" in a
 * list of libraries to preload nor the files of a dictionary.
 *
 * Of code, ours comes first: Debian's libpqwalreceiver lacks our patches, and
 * its contrib may be of another minor release.  Of data, Debian's comes first:
 * it is the copy that an administrator may have edited, and indexes rest on it.
 */
#include "postgres.h"

#include "core/server/debian.h"
#include "storage/fd.h"

#define DEBIAN_LIBDIR "/usr/lib/postgresql/" PG_MAJORVERSION "/lib"
#define DEBIAN_SHAREDIR "/usr/share/postgresql/" PG_MAJORVERSION
#define LIBDIR_PREFIX "$libdir/"

/* Debian's file for a library that we lack, or else the name as it is; palloc'd. */
char *
NvwalDebianLibrary(const char *name)
{
	static const char *const suffixes[] = {"", DLSUFFIX};
	const char *relative = name;

	if (strncmp(name, LIBDIR_PREFIX, strlen(LIBDIR_PREFIX)) == 0)
		relative += strlen(LIBDIR_PREFIX);
	else if (first_dir_separator(name) != NULL)
		return pstrdup(name);

	for (int i = 0; i < lengthof(suffixes); i++)
	{
		char *path = psprintf(DEBIAN_LIBDIR "/%s%s", relative, suffixes[i]);

		if (pg_file_exists(path))
			return path;
		pfree(path);
	}
	return pstrdup(name);
}

/* Have Debian's directory of control files follow our own, if that is in the list. */
List *
NvwalAddDebianExtensions(List *directories, const char *own)
{
	for (int i = 0; i < list_length(directories); i++)
	{
		if (strcmp(list_nth(directories, i), own) == 0)
			return list_insert_nth(directories, i + 1, pstrdup(DEBIAN_SHAREDIR "/extension"));
	}
	return directories;
}

/* "path" has MAXPGPATH bytes, and begins with our directory "share". */
void
NvwalPreferDebianFile(char *path, const char *share)
{
	char debian[MAXPGPATH];

	snprintf(debian, sizeof(debian), DEBIAN_SHAREDIR "%s", path + strlen(share));
	if (pg_file_exists(debian))
		strlcpy(path, debian, MAXPGPATH);
}
