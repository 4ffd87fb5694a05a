/*
 * inspect.c
 *	  nvwalctl inspect: a ring's header, and its undrained WAL records.
 *
 * It takes no lock and judges no ownership, so it also shows a ring that is in
 * use, or that a server has refused.
 */
#include "postgres_fe.h"

#include <signal.h>

#include "core/frontend/options.h"
#include "core/ring/header.h"
#include "core/ring/health.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/excerpt.h"
#include "tools/nvwalctl/nvwalctl.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/waldump.h"

#define COPY_ATTEMPTS 20

static const char *
ring_to_inspect(const Arguments *arguments)
{
	Directory *directory;
	const char *path;
	NvwalError err;

	if (arguments->directory == NULL)
		return NvwalResolvePath(arguments->ring_path, ".");
	directory = OpenDirectory(arguments);
	path = FindRing(directory);
	if (path != NULL)
		return path;
	NvwalFail(&err, NVWAL_ERROR_REFUSED, "directory \"%s\" names no ring", directory->path);
	NvwalHint(&err, "Give the ring with --nvwal-path.");
	Fail(&err);
}

static void
output_header(const NvwalRing *ring)
{
	const NvwalState *state = &ring->shared->state;
	char token[2 * NVWAL_TOKEN_SIZE + 1];

	for (size_t i = 0; i < NVWAL_TOKEN_SIZE; i++)
		snprintf(token + 2 * i, 3, "%02x", state->token[i]);

	OutputObject("ring");
	OutputRing(ring);
	OutputNumber("format", NvwalRingHeader(ring)->version);
	OutputNumber("segment_size", state->segment_size);
	OutputNumber("generation", state->generation);
	OutputText("token", token);
	OutputBool("primary", (state->flags & NVWAL_PRIMARY) != 0);
	OutputClose();
}

/* A server reuses the ring's space only after a drain or a rebase. */
static bool
stood_still(const NvwalRing *ring)
{
	NvwalShared now;
	NvwalRing reloaded = {.medium = ring->medium, .shared = &now};
	NvwalError ignored;
	bool found;

	return NvwalRingLoad(&reloaded, &found, &ignored) && found &&
		now.state.sequence == ring->shared->state.sequence && now.drained == NvwalRingDrained(ring);
}

/* Leave in "scratch" the WAL that ring->shared describes. */
static bool
copy_out(NvwalRing *ring, const char *scratch, NvwalError *err)
{
	for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++)
	{
		bool found;

		if (!NvwalRingLoad(ring, &found, err) || !found)
			continue;
		if (!NvwalCheckUndrainedBlocks(ring, err) || !WriteExcerpt(ring, scratch, err))
			return false;
		if (stood_still(ring))
			return true;
	}
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" is drained faster than it can be read",
			  ring->medium.path);
	return NvwalHint(err, "Run pg_waldump on pg_wal instead.");
}

static bool
show(NvwalRing *ring, const Arguments *arguments, const char *scratch, NvwalError *err)
{
	bool ok = copy_out(ring, scratch, err);

	output_header(ring);
	OutputList("records");
	if (ok && ExcerptStart(ring) < NvwalRingDurable(ring) && ExcerptHasRecord(ring, scratch))
		ok = RunWaldump(arguments->argv0, scratch, NvwalRingTimeline(ring), ExcerptStart(ring),
						NvwalRingDurable(ring), arguments->waldump_options, err);
	OutputClose();
	return ok;
}

/* The copy holds table data, so a signal has to wait until it is removed. */
static void
hold_signals(int how)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGTERM);
	sigprocmask(how, &signals, NULL);
}

int
RunInspect(const Arguments *arguments)
{
	NvwalRing *ring = LoadRing(ring_to_inspect(arguments), NVWAL_OPEN_PEEK);
	const char *tmpdir = getenv("TMPDIR");
	char *scratch;
	NvwalError err;
	bool ok;

	if (tmpdir == NULL || tmpdir[0] == '\0')
		tmpdir = "/tmp";
	scratch = psprintf("%s/nvwalctl.XXXXXX", tmpdir);

	hold_signals(SIG_BLOCK);
	if (mkdtemp(scratch) == NULL)
	{
		NvwalFail(&err, NVWAL_ERROR_SYSTEM, "could not create a directory in \"%s\": %m", tmpdir);
		NvwalHint(&err, "Set TMPDIR to a place with room for the undrained WAL.");
		Fail(&err);
	}
	ok = show(ring, arguments, scratch, &err);
	rmtree(scratch, true);
	hold_signals(SIG_UNBLOCK);

	if (!ok)
		Fail(&err);
	return NVWALCTL_OK;
}
