/*
 * initdb.c
 *	  initdb's part in giving a new cluster a ring.
 *
 * The server makes the ring when initdb first runs it.  initdb writes the
 * settings, finds out early whether that will work, and cleans up if it fails.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "common/logging.h"
#include "core/frontend/initdb.h"
#include "core/frontend/report.h"
#include "core/ring/claim.h"
#include "core/ring/header.h"
#include "core/ring/ownership.h"

static NvwalShared shared;
static NvwalRing ring = {.shared = &shared};
static bool was_blank;

/* The ring's folder, and how many levels of that were missing.  A memory ring makes those. */
static char folder[MAXPGPATH];
static int missing_folders;

/* Pass the options on as settings for postgresql.conf. */
void
NvwalInitdbSettings(const NvwalOptions *options, void (*set)(const char *name, const char *value))
{
	NvwalCheckOptions(options);
	if (options->path != NULL)
		set("nvwal_path", options->path);
	if (options->size_mb != 0)
		set("nvwal_size", psprintf("%dMB", options->size_mb));
	if (options->emulate)
		set("nvwal_emulate", "on");
	if (options->memory)
		set("nvwal_memory", "on");
}

static void
count_missing_folders(const char *ring_path)
{
	char ancestor[MAXPGPATH];

	strlcpy(folder, ring_path, sizeof(folder));
	get_parent_directory(folder);
	strlcpy(ancestor, folder, sizeof(ancestor));
	for (; pg_check_dir(ancestor) == 0; missing_folders++)
		get_parent_directory(ancestor);
}

/* Exit unless the ring's medium is fit and free.  The directory exists. */
void
NvwalInitdbPrepare(const NvwalOptions *options, const char *data_directory)
{
	/* No existing ring has the system identifier that is yet to be drawn. */
	NvwalClaim claim = {
		.data_directory = data_directory,
		.capacity = (options->size_mb != 0 ? options->size_mb : NVWAL_DEFAULT_SIZE_MB) * NVWAL_MB,
		.emulate = options->emulate,
		.memory = options->memory,
		.facts = NVWAL_FACT_OTHER_CLUSTER,
	};
	NvwalError err;

	if (options->path == NULL)
		return;
	claim.ring_path = NvwalResolvePath(options->path, data_directory);
	if (options->memory)
		count_missing_folders(claim.ring_path);
	if (!NvwalCheckPlace(claim.ring_path, data_directory, &err) ||
		NvwalIsRefusal(NvwalJudgeRing(&ring, &claim, NVWAL_OPEN_CREATE, &err)))
		NvwalFatal(&err);
	was_blank = (claim.facts & NVWAL_FACT_BLANK) != 0;
	NvwalMediumClose(&ring.medium);
}

/* initdb has failed: leave no ring of a cluster that does not exist. */
void
NvwalInitdbCleanup(void)
{
	char path[MAXPGPATH];
	NvwalError err;
	bool found;

	strlcpy(path, ring.medium.path, sizeof(path));
	if (ring.medium.created)
	{
		if (unlink(path) != 0)
			pg_log_error("could not remove ring \"%s\": %m", path);
	}
	else if (was_blank &&
			 !(NvwalMediumOpen(&ring.medium, path, NVWAL_OPEN_EMULATE, &err) &&
			   NvwalRingLoad(&ring, &found, &err) && (!found || NvwalRingDiscard(&ring, &err))))
		NvwalLogError(&err);

	while (missing_folders-- > 0 && rmdir(folder) == 0)
		get_parent_directory(folder);
}
