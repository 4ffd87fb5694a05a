/*
 * logind.c
 *	  Whether systemd would delete a ring in /dev/shm.
 *
 * When a user's last session ends, systemd-logind removes that user's files there.
 * It spares system users and those who linger, and everyone if RemoveIPC is off.
 */
#include "postgres_fe.h"

#include <glob.h>
#include <pwd.h>
#include <unistd.h>

#include "common/string.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/logind.h"

#define LAST_SYSTEM_USER 999

/* The last setting counts. */
static const char *const config_files[] = {
	"/usr/lib/systemd/logind.conf",			 "/etc/systemd/logind.conf",
	"/usr/lib/systemd/logind.conf.d/*.conf", "/run/systemd/logind.conf.d/*.conf",
	"/etc/systemd/logind.conf.d/*.conf",
};

static void
read_remove_ipc(const char *path, bool *removes)
{
	FILE *stream = fopen(path, "r");
	NvwalSetting setting;

	if (stream == NULL)
		return;
	for (char *line; (line = pg_get_line(stream, NULL)) != NULL; pfree(line))
	{
		if (NvwalParseSetting(line, &setting) && strcmp(setting.name, "RemoveIPC") == 0)
			*removes = MeansOn(setting.value);
	}
	fclose(stream);
}

static bool
removes_ipc(void)
{
	bool removes = true;
	glob_t found;

	for (size_t i = 0; i < lengthof(config_files); i++)
	{
		if (glob(config_files[i], 0, NULL, &found) != 0)
			continue;
		for (size_t j = 0; j < found.gl_pathc; j++)
			read_remove_ipc(found.gl_pathv[j], &removes);
		globfree(&found);
	}
	return removes;
}

/* For a ring that exists, and is this user's */
bool
LogoutWouldRemove(const char *ring_path)
{
	const struct passwd *user = getpwuid(geteuid());
	char *real = realpath(ring_path, NULL);
	bool in_reach = real != NULL && path_is_prefix_of_path("/dev/shm", real);

	free(real);
	return in_reach && user != NULL && user->pw_uid > LAST_SYSTEM_USER &&
		access("/run/systemd/seats", F_OK) == 0 &&
		access(psprintf("/var/lib/systemd/linger/%s", user->pw_name), F_OK) != 0 && removes_ipc();
}
