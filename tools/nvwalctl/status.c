/*
 * status.c
 *	  nvwalctl status: is a directory running, safe to copy, or in trouble?
 *
 * It takes no lock and changes nothing, so a monitor may run it at any time.
 */
#include "postgres_fe.h"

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
	"The server is running.  A plain copy or snapshot of the directory is not a backup."};
static const Verdict safe = {
	"safe", NVWALCTL_OK,
	"The directory needs no ring.  It is safe to copy, and to hand to stock tools."};
static const Verdict needs_ring = {
	"needs_ring", NVWALCTL_WARNING,
	"The newest commits may be only in the ring.  Start the server, or run \"nvwalctl drain\", "
	"before you copy the directory or hand it to stock tools."};
static const Verdict refused = {"refused", NVWALCTL_CRITICAL,
								"A server would refuse to start with this ring."};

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

/* Only the lock would stop a server from taking a clean ring that another one holds. */
static void
check_not_held(const NvwalRing *ring, Judgement *judgement)
{
	if (!judgement->self_contained || !RingIsLoaded(ring) || !RingIsHeld(ring))
		return;
	judgement->refused = true;
	NvwalFail(&judgement->refusal, NVWAL_ERROR_REFUSED, "ring \"%s\" is in use by another process",
			  ring->medium.path);
	NvwalHint(&judgement->refusal, "Give this directory a ring of its own.");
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

int
RunStatus(const Arguments *arguments)
{
	Directory *directory = OpenDirectory(arguments);
	NvwalRing *ring = NewRing();
	const Verdict *verdict;
	Judgement judgement;
	NvwalError copied;
	bool runs;

	for (int attempt = 1;; attempt++)
	{
		judgement = Judge(directory, ring, NVWAL_OPEN_PEEK);
		require_access(directory, &judgement);
		runs = is_running(directory, ring, &judgement);
		if (!runs || !judgement.refused || attempt == JUDGE_ATTEMPTS)
			break;
		pg_usleep(JUDGE_RETRY_USEC);
	}
	if (!runs)
		check_not_held(ring, &judgement);

	/* A monitor shows the first line. */
	verdict = choose_verdict(&judgement, runs);
	OutputText("verdict", verdict->name);
	output_findings(directory, ring, &judgement, runs);
	Say("%s", verdict->meaning);
	if (verdict == &safe && has_settings(&directory->config))
		Say("Stock PostgreSQL will start it after \"nvwalctl disable\".");
	if (HasCopiedPidFile(directory, &copied))
		Say("The %s.  %s", copied.message, copied.hint);
	return verdict->exit_status;
}
