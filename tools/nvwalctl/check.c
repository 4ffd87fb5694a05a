/*
 * check.c
 *	  nvwalctl check: is a file or device fit for a ring?
 *
 * It opens the medium as a server would.  What exists is only read.  Where there
 * is nothing yet, it makes a small file to try, and removes it.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "core/frontend/options.h"
#include "core/ring/health.h"
#include "core/ring/ownership.h"
#include "tools/nvwalctl/check.h"
#include "tools/nvwalctl/nvwalctl.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/ring.h"

#define TRIAL_SIZE (NVWAL_HEADER_SIZE + NVWAL_MIN_SIZE_MB * NVWAL_MB)

static bool print_findings;
static int problems;

void
Finding(const char *name, Severity severity, const char *remedy, const char *fmt, ...)
{
	static const char *const severities[] = {"ok", "warning", "problem"};
	char message[2 * NVWAL_ERROR_TEXT];
	va_list args;

	va_start(args, fmt);
	vsnprintf(message, sizeof(message), fmt, args);
	va_end(args);
	if (severity == FINDING_OK)
		remedy = NULL;
	problems += severity == FINDING_PROBLEM;

	OutputObject(NULL);
	OutputText("name", name);
	OutputText("result", severities[severity]);
	OutputText("message", message);
	OutputText("remedy", remedy);
	OutputClose();
	if (print_findings)
		printf("%-8s %-14s %s\n", severities[severity], name, message);
	if (print_findings && remedy != NULL)
		printf("%-23s %s\n", "", remedy);
}

static void
problem(const char *name, const NvwalError *err)
{
	Finding(name, FINDING_PROBLEM, err->hint[0] != '\0' ? err->hint : "Choose another path.", "%s",
			err->message);
}

/* An empty file cannot be mapped, but its attributes say how it would be. */
static void
identify_empty_file(NvwalMedium *medium)
{
	struct statx st;

	if (statx(medium->fd, "", AT_EMPTY_PATH, 0, &st) == 0 && (st.stx_attributes & STATX_ATTR_DAX))
		medium->kind = NVWAL_MEDIUM_FSDAX;
	else
		medium->kind = medium->emulate ? NVWAL_MEDIUM_EMULATED : NVWAL_MEDIUM_FILE;
}

static bool
open_medium(NvwalMedium *medium, const char *path, bool emulate)
{
	int flags = access(path, F_OK) == 0 ? NVWAL_OPEN_PEEK : NVWAL_OPEN_CREATE;
	NvwalError err;

	if (NvwalCheckPlace(path, NULL, &err) &&
		NvwalMediumOpen(medium, path, flags | (emulate ? NVWAL_OPEN_EMULATE : 0), &err) &&
		(!medium->created || NvwalMediumResize(medium, TRIAL_SIZE, &err)))
	{
		if (medium->base == NULL)
			identify_empty_file(medium);
		return true;
	}
	problem(err.errnum == EACCES || err.errnum == EPERM ? "permissions" : "medium", &err);
	return false;
}

static void
check_permissions(const NvwalMedium *medium)
{
	struct stat st;

	if (geteuid() == 0)
		Finding("permissions", FINDING_WARNING, "Run this as the server's user.",
				"root may open anything, and lock any amount of memory");
	else if (fstat(medium->fd, &st) == 0 && (st.st_mode & (S_IROTH | S_IWOTH)))
		Finding(
			"permissions", FINDING_WARNING,
			"WAL holds table data.  Run \"chmod o=\" on it, or set MODE in the device's udev rule.",
			"every user has access to it (mode %04o)", st.st_mode & ALLPERMS);
	else
		Finding("permissions", FINDING_OK, NULL, "this user can %s it",
				medium->created ? "create" : "read and write");
}

/* Returns the capacity of the ring that is there, or 0. */
static uint64
check_contents(NvwalRing *ring)
{
	const NvwalState *state = &ring->shared->state;
	NvwalError err;
	bool found;

	if (!ReadRing(ring, &found, &err))
	{
		problem("contents", &err);
		return 0;
	}
	if (!ring->medium.created && RingIsHeld(ring))
		Finding("contents", FINDING_WARNING, "Any other server needs a ring of its own.",
				"a process is using it, for \"%s\"", state->owner);
	else if (!found)
		Finding("contents", FINDING_OK, NULL, ring->medium.created ? "nothing yet" : "blank");
	else if (state->flags & NVWAL_IN_USE)
		Finding(
			"contents", FINDING_WARNING,
			"Start that server, or run \"nvwalctl drain\".  If its directory is gone, save the "
			"WAL with \"nvwalctl drain -o\", and only then run \"nvwalctl discard --nvwal-path\".",
			"a ring that \"%s\" still needs, with " UINT64_FORMAT " bytes of undrained WAL",
			state->owner, UndrainedBytes(ring));
	else
		Finding("contents", FINDING_WARNING,
				"Any other directory can use it after \"nvwalctl discard --nvwal-path\".",
				"a clean ring, last used by \"%s\"", state->owner);
	return ring->capacity;
}

/* How long the medium could become. */
static uint64
room(const NvwalMedium *medium)
{
	struct statvfs fs;

	if (medium->is_device)
		return medium->length;
	if (fstatvfs(medium->fd, &fs) != 0 || fs.f_blocks == 0)
		return NVWAL_HEADER_SIZE + NVWAL_MAX_SIZE_MB * NVWAL_MB;
	return medium->length + (uint64) fs.f_bavail * fs.f_frsize;
}

static void
check_size(const NvwalMedium *medium, uint64 capacity)
{
	uint64 most = Max(room(medium), NVWAL_HEADER_SIZE) - NVWAL_HEADER_SIZE;

	Finding("size", capacity <= most ? FINDING_OK : FINDING_PROBLEM,
			"Use a smaller nvwal_size, and give it here with --nvwal-size; or make room.",
			"a ring of " UINT64_FORMAT " MB %s; there is room for " UINT64_FORMAT " MB",
			capacity / NVWAL_MB, capacity <= most ? "fits" : "does not fit", most / NVWAL_MB);
}

static void
check_health(const NvwalRing *ring, uint64 capacity)
{
	const NvwalMedium *medium = &ring->medium;
	bool in_use = RingIsLoaded(ring) && (ring->shared->state.flags & NVWAL_IN_USE);
	NvwalError err;

	if (in_use && !(NvwalCheckShutdowns(ring, &err) && NvwalCheckUndrainedBlocks(ring, &err)))
		problem("health", &err);
	else if (!NvwalCheckFreeBlocks(medium, capacity, &err))
	{
		if (in_use)
			NvwalHint(&err,
					  "Stop its server cleanly, or run \"nvwalctl drain\".  Then replace it.");
		problem("health", &err);
	}
	else
		Finding("health", FINDING_OK, NULL, "no bad block is listed; unsafe shutdowns are %s",
				NvwalCountShutdowns(medium).device != 0 ? "counted" : "not counted");
}

/* Returns the capacity that was checked for. */
static uint64
check_medium(NvwalRing *ring, const Arguments *arguments)
{
	uint64 capacity;

	CheckPlatform(&ring->medium);
	check_permissions(&ring->medium);
	capacity = check_contents(ring);
	if (arguments->size_mb != 0)
		capacity = arguments->size_mb * NVWAL_MB;
	else if (capacity == 0)
		capacity = NVWAL_DEFAULT_SIZE_MB * NVWAL_MB;
	check_size(&ring->medium, capacity);
	check_health(ring, capacity);
	CheckRdma(&ring->medium, capacity, arguments->rdma);
	return capacity;
}

int
RunCheck(const Arguments *arguments)
{
	const char *path = NvwalResolvePath(arguments->ring_path, ".");
	NvwalRing *ring = NewRing();
	uint64 capacity = 0;

	print_findings = !arguments->json;
	OutputText("path", path);
	OutputList("findings");
	if (open_medium(&ring->medium, path, arguments->emulate))
		capacity = check_medium(ring, arguments);
	OutputClose();
	NvwalMediumAbandon(&ring->medium);

	OutputText("medium", capacity != 0 ? NvwalMediumName(&ring->medium) : NULL);
	OutputNumber("size", capacity);
	OutputBool("fit", problems == 0);
	Say("\"%s\" is %s for a ring.", path, problems == 0 ? "fit" : "not fit");
	return problems == 0 ? NVWALCTL_OK : NVWALCTL_FAILED;
}
