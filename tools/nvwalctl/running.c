/*
 * running.c
 *	  What can be amiss with the ring of a server that is running.
 */
#include "postgres_fe.h"

#include <dirent.h>
#include <sys/stat.h>

#include "core/ring/header.h"
#include "tools/nvwalctl/running.h"

/* Is "open_file" the server's ring, although it is no longer where it was? */
static bool
is_lost_ring(const char *open_file, const Directory *directory, const Judgement *judgement)
{
	NvwalShared shared;
	NvwalRing ring = {.shared = &shared};
	struct stat st;

	if (stat(open_file, &st) != 0 || !S_ISREG(st.st_mode) || !NvwalPeekAt(&ring, open_file) ||
		!NvwalSameDirectory(shared.state.owner, directory->path))
		return false;

	/* A ring that is in use has a marker that names it, until the server sees that it has moved. */
	return st.st_nlink == 0 ||
		((shared.state.flags & NVWAL_IN_USE) && directory->given_ring == NULL &&
		 (judgement->ring_path == NULL || !NvwalSameDirectory(open_file, judgement->ring_path)));
}

/*
 * If someone has deleted or replaced the ring, make that the refusal.  The files
 * cannot show it: the server removes its marker, and its settings may name a ring
 * that only the next start will make.  So look at what it has open.
 */
bool
RingIsGone(const Directory *directory, Judgement *judgement)
{
	pid_t pid = RunningServer(directory);
	char *folder = psprintf("/proc/%d/fd", (int) pid);
	DIR *listing = opendir(folder);
	const struct dirent *entry;
	bool gone = false;

	if (listing == NULL)
		return false;
	while (!gone && (entry = readdir(listing)) != NULL)
		gone = is_lost_ring(psprintf("%s/%s", folder, entry->d_name), directory, judgement);
	closedir(listing);
	if (!gone)
		return false;

	judgement->refused = true;
	NvwalFail(&judgement->refusal, NVWAL_ERROR_REFUSED,
			  "the ring of the running server has been deleted or replaced");
	NvwalDetail(&judgement->refusal,
				judgement->says.needs_ring
					? "The server still has it open, but a crash now could lose the newest commits."
					: "Nothing is lost: the server has noticed, and commits wait for pg_wal.");
	NvwalHint(&judgement->refusal,
			  "Restart the server with a clean stop.  That saves all WAL, and makes a new ring.");
	return true;
}

/* For a ring that is loaded, and that its server holds. */
bool
DrainIsFailing(const NvwalRing *ring, NvwalError *err)
{
	NvwalTrouble trouble = NvwalReadTrouble(ring);

	if (!trouble.failing)
		return false;
	NvwalFail(err, NVWAL_ERROR_SYSTEM, "%s", trouble.message);
	NvwalDetail(err,
				"The ring keeps " UINT64_FORMAT " bytes of WAL, of the " UINT64_FORMAT
				" that it can hold.",
				UndrainedBytes(ring), ring->capacity);
	NvwalHint(err, "Put that right, and the drain goes on by itself.  Do not delete segments.");
	return true;
}
