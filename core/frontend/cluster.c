/*
 * cluster.c
 *	  A cluster of Debian's, which pg_ctlcluster starts.
 *
 * Its configuration is in /etc/postgresql/VERSION/NAME, and names the data
 * directory.  Nothing leads the other way until the server has been started, as
 * it has not in a new standby or a restored backup.
 */
#include "postgres_fe.h"

#include <glob.h>

#include "core/frontend/cluster.h"
#include "core/ring/config.h"
#include "core/ring/ownership.h"

/* Whoever may not read one cluster's files can still find another's. */
static const char *
value_in(const char *file, const char *name)
{
	NvwalConfig config = {0};
	NvwalError ignored;

	NvwalReadConfig(&config, file, false, &ignored);
	return NvwalConfigValue(&config, name);
}

/* pg_ctlcluster splits the options at blanks, and knows no quoting. */
static const char *
server_in(const char *pg_ctl_file)
{
	char *rest = pg_strdup(value_in(pg_ctl_file, "pg_ctl_options"));

	for (const char *word; (word = strtok_r(rest, " \t", &rest)) != NULL;)
	{
		if (strncmp(word, "-p", strlen("-p")) == 0)
			return word[2] != '\0' ? word + 2 : strtok_r(rest, " \t", &rest);
	}
	return NULL;
}

static NvwalCluster
cluster_of(const char *config_file)
{
	char *folder = pg_strdup(config_file);
	NvwalCluster cluster = {.config_file = pg_strdup(config_file)};

	get_parent_directory(folder);
	cluster.name = last_dir_separator(folder) + 1;
	cluster.pg_ctl_file = psprintf("%s/pg_ctl.conf", folder);
	cluster.server = server_in(cluster.pg_ctl_file);
	return cluster;
}

/* False unless exactly one cluster has that data directory, which must exist. */
bool
NvwalFindCluster(NvwalCluster *cluster, const char *data_directory)
{
	const char *root = getenv("PG_CLUSTER_CONF_ROOT");
	char *pattern = psprintf("%s/" PG_MAJORVERSION "/*/postgresql.conf",
							 root != NULL ? make_absolute_path(root) : "/etc/postgresql");
	glob_t files;
	int found = 0;

	if (glob(pattern, 0, NULL, &files) != 0)
		return false;
	for (size_t i = 0; i < files.gl_pathc; i++)
	{
		const char *named = value_in(files.gl_pathv[i], "data_directory");

		if (!is_absolute_path(named) || !NvwalSameDirectory(named, data_directory))
			continue;
		*cluster = cluster_of(files.gl_pathv[i]);
		found++;
	}
	globfree(&files);
	return found == 1;
}
