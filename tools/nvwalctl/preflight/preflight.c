/*
 * preflight.c
 *	  nvwalctl preflight: the order of the checks, and the verdict.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "common/string.h"
#include "tools/nvwalctl/check.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/preflight/preflight.h"
#include "tools/nvwalctl/steps.h"

/* Another user could read other files, and load other libraries, than the server can. */
static void
require_owner(const Directory *directory)
{
	if (!WeOwn(directory) || geteuid() == 0)
		Decline(psprintf("cannot check directory \"%s\" as this user", directory->path), NULL,
				"Run this as the server's user, as with \"sudo -u postgres\".");
}

/* One of the files by which pg_ctlcluster starts the cluster; empty if there is none. */
static NvwalConfig
read_debian_file(const Directory *directory, const char *name)
{
	char *folder = pg_strdup(directory->config_file);
	NvwalConfig lines = {0};
	NvwalError err;

	get_parent_directory(folder);
	if (PathExists(PathIn(folder, "pg_ctl.conf")) &&
		!NvwalReadConfig(&lines, PathIn(folder, name), false, &err))
		Fail(&err);
	return lines;
}

static void
follow_pg_ctlcluster(const Directory *directory)
{
	NvwalConfig variables = read_debian_file(directory, "environment");
	NvwalConfig start = read_debian_file(directory, "start.conf");
	const NvwalSetting *disabled = NvwalFindSetting(&start, "disabled");

	/* The server gets these, and its libraries may need them. */
	for (int i = 0; i < variables.count; i++)
		setenv(variables.settings[i].name, variables.settings[i].value, true);
	if (disabled != NULL)
		Finding("service", FINDING_WARNING,
				"Write \"auto\" there, unless something else starts it.",
				"pg_ctlcluster will not start it, since \"%s\" says \"disabled\"", disabled->file);
}

static bool
check_major_version(const Directory *directory)
{
	char *major = TextOfFile(PathIn(directory->path, "PG_VERSION"));

	/* Without the file, the server's own complaint follows. */
	if (major == NULL || (pg_strip_crlf(major) > 0 && strcmp(major, PG_MAJORVERSION) == 0))
		return true;
	Finding("version", FINDING_PROBLEM,
			"Bring an older cluster to " PG_MAJORVERSION " with pg_upgrade first.",
			"the cluster is of PostgreSQL %s, and this server is " PG_VERSION, major);
	return false;
}

static void
check_cluster(const Directory *directory, const Arguments *arguments)
{
	if (!check_major_version(directory) || !CheckControlFile(directory))
	{
		Finding("cluster", FINDING_SKIPPED, "Run this again when that is put right.",
				"its settings, logins and databases were not checked");
		return;
	}
	follow_pg_ctlcluster(directory);
	CheckSettings(directory);
	MakeScratchCluster();
	CheckLogins(directory);

	/* Some libraries that a database needs can be loaded only at the start. */
	CheckPreloads(directory);
	CheckServer(directory, arguments->connect);
}

int
RunPreflight(const Arguments *arguments)
{
	const Directory *directory = LocateDirectory(arguments);
	bool broken;
	bool complete;

	require_owner(directory);
	RequireDataDirectory(directory);
	MakeScratch(arguments->argv0);

	OutputText("directory", directory->path);
	OutputText("state", RunningServer(directory) != 0 ? "running" : "stopped");
	BeginFindings(!arguments->json);
	check_cluster(directory, arguments);
	if (directory->given_ring != NULL)
		CheckMedium(NewRing(), directory->given_ring, arguments);
	OutputClose();

	broken = CountFindings(FINDING_PROBLEM) > 0;
	complete = CountFindings(FINDING_SKIPPED) == 0;
	OutputBool("complete", complete);
	OutputBool("ready", complete && !broken);
	if (broken)
		Say("\"%s\" is not ready for nvwal.", directory->path);
	else if (!complete)
		Say("\"%s\" could not be checked in full.", directory->path);
	else
		Say("\"%s\" is ready for nvwal.", directory->path);
	return complete && !broken ? NVWALCTL_OK : NVWALCTL_FAILED;
}
