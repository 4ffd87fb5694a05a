/*
 * steps.c
 *	  Small steps on files and folders.  Each returns only if it has worked.
 *
 * PostgreSQL's equivalents exit in their own way, which would cut the JSON short.
 */
#include "postgres_fe.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "core/ring/files.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/steps.h"

/* Refuse to go on.  "detail" may be NULL. */
void
Decline(const char *message, const char *detail, const char *hint)
{
	NvwalError err;

	NvwalFail(&err, NVWAL_ERROR_REFUSED, "%s", message);
	if (detail != NULL)
		NvwalDetail(&err, "%s", detail);
	NvwalHint(&err, "%s", hint);
	Fail(&err);
}

/* Fail with errno, unless the system call has worked. */
void
Must(bool worked, const char *action, const char *path)
{
	NvwalError err;

	if (worked)
		return;
	NvwalFail(&err, NVWAL_ERROR_SYSTEM, "could not %s \"%s\": %m", action, path);
	NvwalHint(&err, "Put this right, and run the command again.");
	Fail(&err);
}

char *
PathIn(const char *folder, const char *name)
{
	return psprintf("%s/%s", folder, name);
}

bool
PathExists(const char *path)
{
	struct stat st;

	return lstat(path, &st) == 0;
}

/* In the order of the alphabet, which is that of timelines and segments. */
SimpleStringList
NamesIn(const char *folder)
{
	SimpleStringList names = {0};
	struct dirent **entries;
	int count = scandir(folder, &entries, NULL, alphasort);

	Must(count >= 0, "read directory", folder);
	for (int i = 0; i < count; i++)
	{
		if (strcmp(entries[i]->d_name, ".") != 0 && strcmp(entries[i]->d_name, "..") != 0)
			simple_string_list_append(&names, entries[i]->d_name);
		free(entries[i]);
	}
	free((void *) entries);
	return names;
}

/* NULL if there is no such file */
char *
TextOfFile(const char *path)
{
	struct stat st;
	NvwalError err;
	char *text;

	if (stat(path, &st) != 0)
	{
		Must(errno == ENOENT, "stat file", path);
		return NULL;
	}
	text = pg_malloc0(st.st_size + 1);
	if (NvwalReadFile(path, text, st.st_size, 0, &err) < 0)
		Fail(&err);
	return text;
}

/* Create or replace a file, durably and whole. */
void
PutFile(const char *path, const void *data, size_t length)
{
	NvwalError err;

	if (!NvwalCreateFile(path, data, length, &err))
		Fail(&err);
}

void
PutFolder(const char *path)
{
	NvwalError err;

	Must(mkdir(path, pg_dir_create_mode) == 0, "create directory", path);
	if (!NvwalSyncParent(path, &err))
		Fail(&err);
}

/* Remove a file, a link or a whole folder, if it is there.  This is not yet durable. */
void
RemovePath(const char *path)
{
	Must(unlink(path) == 0 || errno == ENOENT || (errno == EISDIR && rmtree(path, true)), "remove",
		 path);
}

void
SyncFolder(const char *path)
{
	NvwalError err;

	if (!NvwalSyncParent(PathIn(path, "any"), &err))
		Fail(&err);
}
