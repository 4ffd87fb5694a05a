/*
 * inspect.c
 *	  nvwalctl inspect: a ring's header, and its undrained WAL records.
 *
 * It takes no lock and judges no ownership, so it also shows a ring that is in
 * use, or that a server has refused.
 */
#include "postgres_fe.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "core/frontend/options.h"
#include "core/ring/header.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/nvwalctl.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/steps.h"
#include "tools/nvwalctl/waldump.h"

#define COPY_ATTEMPTS 20

/* For --limit, so much is copied first, and so many times more until it is enough. */
#define FIRST_COPY_SIZE ((uint64) 8 * XLOG_BLCKSZ)
#define COPY_GROWTH 4

static const int fatal_signals[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};

/* The directory with the copy, which holds table data and must not outlive us */
static char *scratch;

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
	if (path != NULL && HasMemoryRing(directory) && NvwalNothingAt(path))
		Decline(
			psprintf("there is no ring at \"%s\"", path),
			"A memory ring goes with a reboot, and the next start makes a new one.",
			"\"nvwalctl status\" says whether anything is lost, and pg_waldump shows the WAL in pg_wal.");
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
	OutputWindow(ring);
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

/*
 * Choose the pages that "scope" covers, up to "size" bytes of them if it has a
 * limit.  Returns whether that left any out.
 */
static bool
choose_range(Excerpt *excerpt, const WaldumpScope *scope, uint64 size)
{
	XLogRecPtr durable = NvwalRingDurable(excerpt->ring);
	XLogRecPtr start = XLogRecPtrIsInvalid(scope->start) ? excerpt->first : scope->start;
	XLogRecPtr page = start - start % XLOG_BLCKSZ;

	excerpt->start = excerpt->first;
	excerpt->end = durable;
	if (start < excerpt->first || start >= durable)
		return false;

	excerpt->start = Max(page, excerpt->first);
	if (scope->end > start && scope->end < durable)
		excerpt->end = Min(TYPEALIGN64(XLOG_BLCKSZ, scope->end), durable);
	if (scope->limit <= 0 || excerpt->end - page <= size)
		return false;
	excerpt->end = page + size;
	return true;
}

/* Load the ring, and copy what choose_range() then says. */
static bool
copy_out(NvwalRing *ring, Excerpt *excerpt, const WaldumpScope *scope, uint64 size, bool *cut_short,
		 NvwalError *err)
{
	for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++)
	{
		bool found;

		if (!NvwalRingLoad(ring, &found, err) || !found)
			continue;
		if (!FindFirstWAL(excerpt, err))
			return false;
		*cut_short = choose_range(excerpt, scope, size);
		if (!WriteExcerpt(excerpt, err))
			return false;
		if (stood_still(ring))
			return true;
	}
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" is drained faster than it can be read",
			  ring->medium.path);
	return NvwalHint(err, "Run pg_waldump on pg_wal instead.");
}

/*
 * Copy what pg_waldump will read.  That is done before it prints anything, because
 * a server may reuse the ring while a slow reader holds it up.
 */
static bool
copy_enough(NvwalRing *ring, Excerpt *excerpt, const Arguments *arguments, NvwalError *err)
{
	WaldumpScope scope = ScopeOfOptions(arguments->waldump_options);
	bool cut_short = false;

	for (uint64 size = FIRST_COPY_SIZE;; size *= COPY_GROWTH)
	{
		if (!copy_out(ring, excerpt, &scope, size, &cut_short, err))
			return false;
		if (!cut_short || ReachesLimit(arguments->argv0, excerpt, &scope))
			break;
	}

	/* Only the whole tells a ring without records from a range without, which is an error. */
	return (excerpt->start == excerpt->first && excerpt->end == NvwalRingDurable(ring)) ||
		ExcerptHasRecord(excerpt) ||
		copy_out(ring, excerpt, &(WaldumpScope){0}, 0, &cut_short, err);
}

static bool
show(NvwalRing *ring, const Arguments *arguments, NvwalError *err)
{
	Excerpt excerpt = {.ring = ring, .directory = scratch};
	bool ok = copy_enough(ring, &excerpt, arguments, err);

	output_header(ring);
	OutputList("records");
	if (ok && excerpt.start < excerpt.end && ExcerptHasRecord(&excerpt))
		ok = RunWaldump(arguments->argv0, &excerpt, arguments->waldump_options, err);
	OutputClose();
	return ok;
}

/* Safe in a signal handler, which rmtree() is not. */
static void
remove_scratch(void)
{
	struct dirent64 entries[8];
	int fd = open(scratch, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ssize_t length;

	if (fd < 0)
		return;
	while ((length = getdents64(fd, entries, sizeof(entries))) > 0)
	{
		for (ssize_t offset = 0; offset < length;)
		{
			const struct dirent64 *entry = (const struct dirent64 *) ((char *) entries + offset);

			unlinkat(fd, entry->d_name, 0);
			offset += entry->d_reclen;
		}
	}
	close(fd);
	rmdir(scratch);
}

/* The handler does it all: a flag would go unseen while we wait for a reader. */
static void
clean_up_and_die(int signal_number)
{
	KillWaldump();
	remove_scratch();
	signal(signal_number, SIG_DFL);
	raise(signal_number);
}

/* No signal may come between making the directory and being ready to remove it. */
static void
make_scratch(void)
{
	const char *tmpdir = getenv("TMPDIR");
	struct sigaction action = {.sa_handler = clean_up_and_die};
	sigset_t before;
	NvwalError err;

	if (tmpdir == NULL || tmpdir[0] == '\0')
		tmpdir = "/tmp";
	scratch = psprintf("%s/nvwalctl.XXXXXX", tmpdir);

	sigfillset(&action.sa_mask);
	sigprocmask(SIG_BLOCK, &action.sa_mask, &before);
	if (mkdtemp(scratch) == NULL)
	{
		NvwalFail(&err, NVWAL_ERROR_SYSTEM, "could not create a directory in \"%s\": %m", tmpdir);
		NvwalHint(&err, "Set TMPDIR to a place with room for the undrained WAL.");
		sigprocmask(SIG_SETMASK, &before, NULL);
		Fail(&err);
	}
	atexit(remove_scratch);
	for (size_t i = 0; i < lengthof(fatal_signals); i++)
	{
		struct sigaction inherited;

		/* As under nohup, one that is ignored stays so. */
		if (sigaction(fatal_signals[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
			sigaction(fatal_signals[i], &action, NULL);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
}

int
RunInspect(const Arguments *arguments)
{
	NvwalRing *ring = LoadRing(ring_to_inspect(arguments), NVWAL_OPEN_PEEK);
	NvwalError err;

	make_scratch();
	if (!show(ring, arguments, &err))
		Fail(&err);
	return NVWALCTL_OK;
}
