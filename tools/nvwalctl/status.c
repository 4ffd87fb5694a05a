/*
 * status.c
 *	  nvwalctl status: is a directory running, safe to copy, or in trouble?
 *
 * It takes no lock and changes nothing, so a monitor may run it at any time.
 */
#include "postgres_fe.h"

#include "core/ring/forgotten.h"
#include "tools/nvwalctl/forecast.h"
#include "tools/nvwalctl/judge.h"
#include "tools/nvwalctl/output.h"

/* A running server may change its files and its ring between our reads of them. */
#define JUDGE_ATTEMPTS 5
#define JUDGE_RETRY_USEC 20000L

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
static const Verdict needs_ring = {
	"needs_ring", NVWALCTL_WARNING,
	"The newest commits may be only in the ring.  Start the server, or run \"nvwalctl drain\", "
	"before you copy the directory or hand it to stock tools."};
static const Verdict refused = {"refused", NVWALCTL_CRITICAL, "The server would refuse to start."};

/*
 * The ring's lock is better evidence than postmaster.pid.  It shows backends that
 * outlive their postmaster and a server in another container, and is not fooled
 * by a process ID that has been reused.
 */
static bool
is_running(const Directory *directory, const NvwalRing *ring, const Judgement *judgement)
{
	if (judgement->says.needs_ring && !judgement->refused)
		return RingIsHeld(ring);
	return RunningServer(directory) != 0;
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

/* What is closed to this user may well be open to the server's. */
static void
require_access(const Directory *directory, Judgement *judgement)
{
	if (!judgement->refused || judgement->refusal.errnum != EACCES || WeOwn(directory))
		return;
	NvwalHint(&judgement->refusal, "Run this as the user who owns \"%s\".", directory->path);
	Fail(&judgement->refusal);
}

static bool
has_settings(const Config *config)
{
	for (int i = 0; i < config->count; i++)
	{
		if (IsNvwalSetting(&config->settings[i]))
			return true;
	}
	return false;
}

static const Verdict *
choose_verdict(const Judgement *judgement, bool runs)
{
	if (judgement->refused)
		return &refused;
	if (runs)
		return &running;
	return judgement->self_contained ? &safe : &needs_ring;
}

static void
output_findings(const Directory *directory, const NvwalRing *ring, const Judgement *judgement,
				bool runs)
{
	pid_t pid = runs ? RunningServer(directory) : 0;

	OutputBool("safe_to_copy", !runs && judgement->self_contained);
	OutputBool("forgotten", NvwalHasForgotten(directory->wal_path));
	OutputText("directory", directory->path);
	OutputText("state", runs ? "running" : "stopped");
	if (pid != 0)
		OutputNumber("pid", pid);
	else
		OutputText("pid", NULL);
	OutputText("ring_path", judgement->ring_path);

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
}

static void
say_remarks(const Directory *directory, const Judgement *judgement)
{
	NvwalError copied;

	if (judgement->says.needs_ring && judgement->says.marker.pages_may_lead)
		Say("An earlier release wrote its marker, so neither it nor a snapshot of it is sound "
			"without the ring.");
	if (NvwalHasForgotten(directory->wal_path))
		Say("It has gone on without its ring, and may lack WAL that it had sent or acknowledged.  "
			"As a primary it will begin a new timeline; as a standby it must catch up.");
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

int
RunStatus(const Arguments *arguments)
{
	Directory *directory = OpenDirectory(arguments);
	NvwalRing *ring = NewRing();
	const Verdict *verdict;
	Judgement judgement;
	bool runs;

	for (int attempt = 1;; attempt++)
	{
		judgement = Appraise(directory, ring, NVWAL_OPEN_PEEK);
		require_access(directory, &judgement);
		runs = is_running(directory, ring, &judgement);
		if (!runs || !judgement.refused || attempt == JUDGE_ATTEMPTS)
			break;
		pg_usleep(JUDGE_RETRY_USEC);
	}
	look_ahead(arguments->argv0, directory, &judgement, runs);
	require_access(directory, &judgement);

	/* A monitor shows the first line. */
	verdict = choose_verdict(&judgement, runs);
	OutputText("verdict", verdict->name);
	output_findings(directory, ring, &judgement, runs);
	Say("%s", verdict->meaning);
	if (verdict == &safe && has_settings(&directory->config))
		Say("Stock PostgreSQL will start it after \"nvwalctl disable\".");
	say_remarks(directory, &judgement);
	return verdict->exit_status;
}
