/*
 * status.c
 *	  nvwalctl status: is a directory running, safe to copy, or in trouble?
 *
 * It takes no lock and changes nothing, so a monitor may run it at any time.
 */
#include "postgres_fe.h"

#include <dirent.h>
#include <sys/stat.h>

#include "core/frontend/note.h"
#include "core/ring/header.h"
#include "core/ring/marker.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/rejoin/rejoin.h"

#define MEMORY_GONE_HARMLESSLY \
	"Its memory ring has gone.  Nothing is lost: all WAL that it sent or acknowledged is on disk."

typedef struct Verdict
{
	const char *name;
	int exit_status;
	const char *meaning;
} Verdict;

static const Verdict running = {
	"running", NVWALCTL_OK,
	"The server is running.  A plain copy of the directory is not a backup.  An atomic snapshot "
	"of it and its pg_wal is one, up to the last drain."};
static const Verdict safe = {
	"safe", NVWALCTL_OK,
	"The directory needs no ring.  It is safe to copy, and to hand to stock tools."};
static const Verdict safe_but_forgotten = {
	"safe", NVWALCTL_OK,
	"The directory needs no ring, and is safe to copy.  Start it with nvwal before you hand it to "
	"stock PostgreSQL."};
static const Verdict needs_ring = {
	"needs_ring", NVWALCTL_WARNING,
	"The newest commits may be only in the ring.  Start the server, or run \"nvwalctl drain\", "
	"before you copy the directory or hand it to stock tools."};
static const Verdict running_forbidden = {
	"must_not_lead", NVWALCTL_WARNING,
	"The standby is running, but cannot be promoted until it has caught up with a primary."};
static const Verdict stopped_forbidden = {
	"must_not_lead", NVWALCTL_WARNING,
	"The server would start as a standby, but cannot be promoted until it has caught up with a "
	"primary."};
static const Verdict refused = {"refused", NVWALCTL_CRITICAL, "The server would refuse to start."};
static const Verdict ring_gone = {"refused", NVWALCTL_CRITICAL,
								  "The server is running, but its ring is gone."};
static const Verdict ring_failed = {
	"refused", NVWALCTL_CRITICAL,
	"The server is running, but its ring would not survive a power cut."};
static const Verdict drain_failing = {
	"drain_failing", NVWALCTL_CRITICAL,
	"The server is running, but cannot move WAL from its ring into pg_wal.  Nothing is lost.  "
	"New WAL has to wait once the ring is full."};
static const Verdict memory_drain_failing = {
	"drain_failing", NVWALCTL_CRITICAL,
	"The server is running, but cannot move WAL from its memory ring into pg_wal.  Nothing is lost "
	"unless it reboots.  Commits wait until the drain goes on."};

/* The same verdicts, for a WAL-only replica */
static const Verdict replica_running = {
	"running", NVWALCTL_OK,
	"A WAL receiver is running in this folder.  Its newest WAL may be only in its ring."};
static const Verdict replica_safe = {
	"safe", NVWALCTL_OK, "No WAL receiver is running in this folder, and it needs no ring."};
static const Verdict replica_needs_ring = {
	"needs_ring", NVWALCTL_WARNING,
	"The newest WAL may be only in the ring.  Start nvwal-receivewal, or run it with --drain, "
	"before you restore from this folder."};
static const Verdict replica_forgotten = {
	"forgotten", NVWALCTL_WARNING,
	"It has lost a ring, which may have held acknowledged WAL.  Start nvwal-receivewal, so "
	"that the server sends that again, before you restore from this folder."};
static const Verdict replica_refused = {
	"refused", NVWALCTL_CRITICAL, "nvwal-receivewal cannot go on from this folder and its ring."};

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
static bool
ring_is_gone(const Directory *directory, Judgement *judgement)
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

/* If the memory under a running server has failed, make that the refusal. */
static bool
ring_has_failed(const NvwalRing *ring, Judgement *judgement)
{
	NvwalError *err = &judgement->refusal;

	if (judgement->refused || !RingIsLoaded(ring))
		return false;
	if (NvwalMediumCheckSaved(&ring->medium, err))
	{
		/* An alarm shows only to those who were listening. */
		if (!NvwalRingHeader(ring)->distrusted)
			return false;
		NvwalFail(err, NVWAL_ERROR_REFUSED, "the server no longer trusts ring \"%s\"",
				  ring->medium.path);
		NvwalHint(err, "See its log for the cause, and \"ndctl list --dimms --health\".");
	}
	judgement->refused = true;
	return true;
}

/* For a ring that is loaded, and that its server holds. */
static bool
drain_is_failing(const NvwalRing *ring, NvwalError *err)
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

/*
 * The ring that a directory needs may be sound, and the start still be refused;
 * or the other way round, for a directory that needs none.  A running server is
 * not concerned by the settings for its next start.
 */
static void
look_ahead(const char *argv0, const Directory *directory, Judgement *judgement, bool runs)
{
	if (runs)
		judgement->refused &= !judgement->self_contained;
	else if (CanForecast(directory))
		judgement->refused = !ForecastStart(argv0, directory, &judgement->refusal);

	if (!judgement->refused && !runs)
		judgement->refused = HasCopiedPidFile(directory, &judgement->refusal);
	if (!judgement->refused)
		RequireWal(directory, judgement);
}

static bool
has_settings(const NvwalConfig *config)
{
	for (int i = 0; i < config->count; i++)
	{
		if (IsNvwalSetting(&config->settings[i]))
			return true;
	}
	return false;
}

/* Its next start would record that, if it has not yet. */
static bool
has_forgotten(const Directory *directory, const Judgement *judgement, bool runs)
{
	return NvwalFolderHasForgotten(directory->wal_path) || (!runs && HasLostMemory(judgement));
}

static const Verdict *
choose_verdict(const Directory *directory, const Judgement *judgement, bool runs, bool may_lead)
{
	if (judgement->refused)
		return &refused;
	if (runs)
		return may_lead ? &running : &running_forbidden;
	if (!judgement->self_contained && !HasLostMemory(judgement))
		return &needs_ring;
	if (!may_lead)
		return &stopped_forbidden;
	return NvwalHasForgotten(directory->wal_path) ? &safe_but_forgotten : &safe;
}

/* A ring's header does not say what it lies on, so only a memory ring has these. */
static void
output_memory(const Directory *directory, const NvwalRing *ring, const Judgement *judgement)
{
	bool memory = HasMemoryRing(directory);

	OutputText("medium", memory ? "memory" : NULL);
	if (memory)
		OutputBool("exposed", judgement->says.needs_ring && judgement->says.marker.exposed);
	else
		OutputText("exposed", NULL);

	if (memory && judgement->says.needs_ring && RingIsLoaded(ring) &&
		memcmp(ring->shared->state.token, judgement->says.marker.token, NVWAL_TOKEN_SIZE) == 0)
		OutputWindow(ring);
	else if (memory && judgement->self_contained)
	{
		OutputNumber("at_risk_bytes", 0);
		OutputNumber("at_risk_ms", 0);
	}
	else
	{
		OutputText("at_risk_bytes", NULL);
		OutputText("at_risk_ms", NULL);
	}
}

/*
 * "may_lead" is NULL for what is no server, and "drain_error" unless the drain is
 * failing.  A monitor shows the first line.
 */
static void
output_findings(const Verdict *verdict, const Directory *directory, const NvwalRing *ring,
				const Judgement *judgement, bool runs, const bool *may_lead,
				const NvwalError *drain_error)
{
	pid_t pid = runs ? RunningServer(directory) : 0;

	OutputText("verdict", verdict->name);
	OutputBool("safe_to_copy", !runs && judgement->self_contained);
	OutputBool("forgotten", has_forgotten(directory, judgement, runs));
	if (may_lead != NULL)
		OutputBool("may_lead", *may_lead);
	else
		OutputText("may_lead", NULL);
	OutputText("directory", directory->path);
	OutputText("state", runs ? "running" : "stopped");
	if (pid != 0)
		OutputNumber("pid", pid);
	else
		OutputText("pid", NULL);
	OutputText("ring_path", judgement->ring_path);
	output_memory(directory, ring, judgement);

	if (RingIsLoaded(ring))
	{
		OutputObject("ring");
		OutputRing(ring);
		OutputClose();
	}
	else
		OutputText("ring", NULL);

	if (judgement->refused)
		OutputError("refusal", &judgement->refusal);
	else
		OutputText("refusal", NULL);
	if (drain_error != NULL)
		OutputError("drain_error", drain_error);
	else
		OutputText("drain_error", NULL);
	Say("%s", verdict->meaning);
}

static void
say_what_is_forgotten(const Directory *directory, const Judgement *judgement, bool runs)
{
	if (!NvwalMayLead(directory->wal_path))
		Say(NVWAL_MUST_NOT_LEAD_DETAIL "  It may lack the commits of its last "
									   "nvwal_drain_interval.  " NVWAL_MUST_NOT_LEAD_HINT);
	else if (HasLostMemory(judgement) && !judgement->refused)
		Say("Its memory ring has gone, so it may lack the commits of its last "
			"nvwal_drain_interval.  " NVWAL_MUST_NOT_LEAD_HINT);
	else if (NvwalHasForgotten(directory->wal_path))
		Say("It has gone on without its ring, and may lack WAL that it had sent or acknowledged.  "
			"As a primary it will begin a new timeline; as a standby it must catch up.");
	else if (!runs && judgement->says.memory_gone && !HasLostMemory(judgement))
		Say(MEMORY_GONE_HARMLESSLY);
}

static void
say_remarks(const Directory *directory, const Judgement *judgement, bool runs)
{
	NvwalError copied;

	if (judgement->says.needs_ring && judgement->says.marker.pages_may_lead)
		Say("An earlier release wrote its marker, so neither it nor a snapshot of it is sound "
			"without the ring.");
	say_what_is_forgotten(directory, judgement, runs);
	if (HasCopiedPidFile(directory, &copied))
		Say("The %s.  %s", copied.message, copied.hint);

	if (!CanForecast(directory))
		Say("The settings were not checked: %s.", directory->config_error.message);
	else if (has_settings(&directory->options) ||
			 !NvwalSameDirectory(directory->config_file,
								 psprintf("%s/postgresql.conf", directory->path)))
		Say("This is for a start with file \"%s\", and the same command line as the last.",
			directory->config_file);
}

static int
status_of_server(const char *argv0, const Directory *directory, NvwalRing *ring)
{
	const Verdict *verdict;
	const NvwalError *drain_error = NULL;
	NvwalError err;
	bool runs;
	Judgement judgement = Observe(directory, ring, &runs);
	bool may_lead = MayLead(directory, &judgement, &err);

	look_ahead(argv0, directory, &judgement, runs);
	RequireAccess(directory, &judgement);

	verdict = choose_verdict(directory, &judgement, runs, may_lead);
	if (runs && ring_is_gone(directory, &judgement))
		verdict = &ring_gone;
	else if (runs && !ConfiguredForTrial(directory) && ring_has_failed(ring, &judgement))
		verdict = &ring_failed;
	else if (runs && !judgement.refused && judgement.says.needs_ring &&
			 drain_is_failing(ring, &err))
	{
		verdict = judgement.says.marker.memory ? &memory_drain_failing : &drain_failing;
		drain_error = &err;
	}

	output_findings(verdict, directory, ring, &judgement, runs, &may_lead, drain_error);
	if (verdict == &safe && has_settings(&directory->config))
		Say("Stock PostgreSQL will start it after \"nvwalctl disable\".");
	if (verdict->exit_status == NVWALCTL_OK && judgement.ring_path == NULL)
		Say("It has no ring, and this does not say whether nvwal can run it.  " PREFLIGHT_HINT);
	say_remarks(directory, &judgement, runs);
	return verdict->exit_status;
}

static int
status_of_replica(Directory *directory, NvwalRing *ring)
{
	const Verdict *verdict;
	Judgement judgement;
	bool runs;

	directory->wal_path = directory->path;
	for (int attempt = 1;; attempt++)
	{
		judgement = AppraiseReplica(directory, ring);
		RequireAccess(directory, &judgement);
		runs = ReplicaIsRunning(directory);
		if (!runs || !judgement.refused || attempt == JUDGE_ATTEMPTS)
			break;
		pg_usleep(JUDGE_RETRY_USEC);
	}
	if (judgement.refused)
		verdict = &replica_refused;
	else if (runs)
		verdict = &replica_running;
	else if (has_forgotten(directory, &judgement, runs))
		verdict = &replica_forgotten;
	else
		verdict = judgement.self_contained ? &replica_safe : &replica_needs_ring;

	output_findings(verdict, directory, ring, &judgement, runs, NULL, NULL);
	if (verdict != &replica_forgotten && NvwalFolderHasForgotten(directory->path))
		Say("It has lost a ring, and may lack WAL that it had acknowledged until it catches up.");
	else if (verdict == &replica_safe && judgement.says.memory_gone)
		Say(MEMORY_GONE_HARMLESSLY);
	return verdict->exit_status;
}

/* Its files are part its own and part the primary's, so none of them is judged. */
static int
status_of_unfinished_rejoin(const char *path, const NvwalRing *ring, const NvwalError *refusal)
{
	Directory directory = {.path = make_absolute_path(path),
						   .wal_path = psprintf("%s/pg_wal", path)};
	Judgement judgement = {.refused = true, .refusal = *refusal};

	output_findings(&refused, &directory, ring, &judgement, false, &(bool){false}, NULL);
	return refused.exit_status;
}

int
RunStatus(const Arguments *arguments)
{
	NvwalRing *ring = NewRing();
	Directory *directory;
	NvwalError err;

	/* During a rewind, the configuration in a data directory is the primary's. */
	if (!CheckStartNotBarred(arguments->directory, &err))
		return status_of_unfinished_rejoin(arguments->directory, ring, &err);
	directory = LocateDirectory(arguments);
	if (!CheckStartNotBarred(directory->path, &err))
		return status_of_unfinished_rejoin(directory->path, ring, &err);
	if (IsReplicaFolder(directory))
		return status_of_replica(directory, ring);
	RequireDataDirectory(directory);
	return status_of_server(arguments->argv0, directory, ring);
}
