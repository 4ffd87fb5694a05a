/*
 * check.c
 *	  nvwalctl check: is a file or device fit for a ring?
 *
 * It opens the medium as a server would.  What exists is only read.  Where there
 * is nothing yet, it makes a small file to try, and removes it and any folders
 * that it needed.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/frontend/options.h"
#include "core/ring/files.h"
#include "core/ring/health.h"
#include "core/ring/ownership.h"
#include "core/ring/persist.h"
#include "tools/nvwalctl/check.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/logind.h"
#include "tools/nvwalctl/nvwalctl.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/steps.h"

#define TRIAL_SIZE (NVWAL_HEADER_SIZE + NVWAL_MIN_SIZE_MB * NVWAL_MB)

/*
 * What the medium is, how it is flushed, and how it is aligned
 */

#define HUGE_PAGE NVWAL_HEADER_SIZE
#define EXTENTS_TO_CHECK 256

/* Memory that is known not to be saved has been refused when it was opened. */
static void
check_persistent_memory(const NvwalMedium *medium, const char *kind)
{
	NvwalPlatform platform = NvwalMediumPlatform(medium);

	if (platform.persistence == NVWAL_PERSISTENCE_OK)
		Finding("medium", FINDING_OK, NULL, "%s, on memory that the platform saves", kind);
	else
		Finding("medium", FINDING_UNKNOWN, NVWAL_UNKNOWN_HINT,
				"%s, which may not survive a power cut: %s", kind, platform.reason);
}

static void
check_kind(const NvwalMedium *medium)
{
	switch (medium->kind)
	{
		case NVWAL_MEDIUM_DEVDAX:
			check_persistent_memory(medium, "devdax: a DAX device");
			break;
		case NVWAL_MEDIUM_FSDAX:
			check_persistent_memory(medium, "fsdax: a file on a DAX file system");
			break;
		case NVWAL_MEDIUM_FILE:
			if (medium->platform.persistence == NVWAL_PERSISTENCE_UNKNOWN)
				check_persistent_memory(
					medium,
					"file: no faster than stock PostgreSQL unless mounted with \"-o dax\", and on persistent memory");
			else
				Finding("medium", FINDING_WARNING,
						"Use a DAX device, or a file system mounted with \"-o dax\".",
						"file: not persistent memory; safe, but no faster than stock PostgreSQL");
			break;
		case NVWAL_MEDIUM_EMULATED:
			Finding(
				"medium", FINDING_WARNING, "Use nvwal_emulate only for trials.",
				"emulated: a power cut or reboot loses the ring, and with it the newest commits");
			break;
		case NVWAL_MEDIUM_MEMORY:
			Finding("medium", FINDING_OK, NULL, "memory: outlasts a crash, but not a reboot");
			break;
	}
}

static void
check_flush(const NvwalMedium *medium)
{
	if (medium->kind == NVWAL_MEDIUM_FILE)
		Finding("flush", FINDING_OK, NULL, "msync");
	else if (medium->kind == NVWAL_MEDIUM_MEMORY)
		Finding("flush", FINDING_OK, NULL, "none; WAL is durable only once it is drained");
	else if (NvwalPmem.saves_caches())
		Finding("flush", FINDING_OK, NULL, "a fence; the platform saves its CPU caches (eADR)");
	else
		Finding("flush", FINDING_OK, NULL, "cache-line flush instructions and a fence");
}

/* A number from the device's directory in sysfs, or 0. */
static uint64
device_attribute(const NvwalMedium *medium, const char *name)
{
	char text[32] = {0};
	struct stat st;
	NvwalError ignored;

	if (fstat(medium->fd, &st) == 0)
		NvwalReadFile(
			psprintf("/sys/dev/char/%u:%u/%s", major(st.st_rdev), minor(st.st_rdev), name), text,
			sizeof(text) - 1, 0, &ignored);
	return strtou64(text, NULL, 0);
}

static void
check_device_alignment(const NvwalMedium *medium)
{
	uint64 alignment = device_attribute(medium, "align");

	/* Older kernels give it only for the region. */
	if (alignment == 0)
		alignment = device_attribute(medium, "../dax_region/align");
	if (alignment == 0)
		Finding("alignment", FINDING_WARNING, "See that \"ndctl list\" shows at least 2 MB.",
				"the device's page size cannot be read");
	else
		Finding(
			"alignment", alignment >= HUGE_PAGE ? FINDING_OK : FINDING_WARNING,
			"Small pages slow commits.  Make the namespace with \"ndctl create-namespace --align 2M\".",
			"the device is mapped in pages of " UINT64_FORMAT " kB", alignment / 1024);
}

/* A huge page needs the same alignment in the file and on the device.  -1 if unknown. */
static int
count_misaligned_extents(int fd)
{
	struct fiemap *map =
		pg_malloc0(sizeof(struct fiemap) + EXTENTS_TO_CHECK * sizeof(struct fiemap_extent));
	int count = 0;

	map->fm_length = FIEMAP_MAX_OFFSET;
	map->fm_extent_count = EXTENTS_TO_CHECK;
	if (ioctl(fd, FS_IOC_FIEMAP, map) != 0 || map->fm_mapped_extents == 0)
		count = -1;
	for (uint32 i = 0; i < map->fm_mapped_extents; i++)
		count += (map->fm_extents[i].fe_physical - map->fm_extents[i].fe_logical) % HUGE_PAGE != 0;
	pg_free(map);
	return count;
}

static void
check_file_alignment(const NvwalMedium *medium)
{
	int misaligned = count_misaligned_extents(medium->fd);

	if (misaligned == 0)
		Finding("alignment", FINDING_OK, NULL, "the file's blocks are aligned for 2 MB pages");
	else
		Finding(
			"alignment", FINDING_WARNING,
			"Small pages slow commits.  Make the file system with \"mkfs.xfs -d su=2m,sw=1\" or "
			"\"mkfs.ext4 -b 4096 -E stride=512\".",
			"the file's blocks %s aligned for 2 MB pages",
			misaligned > 0 ? "are not" : "may not be");
}

static void
check_logout(const NvwalMedium *medium)
{
	if (LogoutWouldRemove(medium->path))
		Finding("logout", FINDING_WARNING,
				"Run the server as a system user, set RemoveIPC=no in logind.conf, or use another "
				"tmpfs, such as /run.",
				"systemd deletes this user's files in /dev/shm when the user logs out");
	else
		Finding("logout", FINDING_OK, NULL, "systemd's RemoveIPC does not apply to it");
}

static void
check_platform(const NvwalMedium *medium)
{
	check_kind(medium);
	check_flush(medium);
	if (medium->kind == NVWAL_MEDIUM_MEMORY)
		check_logout(medium);
	if (medium->kind == NVWAL_MEDIUM_DEVDAX)
		check_device_alignment(medium);
	else if (medium->kind == NVWAL_MEDIUM_FSDAX)
		check_file_alignment(medium);
	else
		Finding("alignment", FINDING_OK, NULL, "it matters only on persistent memory");
}

/*
 * The medium as a whole
 */

static void
problem(const char *name, const NvwalError *err)
{
	Finding(name, FINDING_PROBLEM, err->hint[0] != '\0' ? err->hint : "Choose another path.", "%s",
			err->message);
}

/*
 * An empty file cannot be mapped, but its attributes say how it would be.  Only on
 * virtio-pmem does nothing rest on a region's memory, because msync is used there.
 */
static void
identify_empty_file(NvwalMedium *medium)
{
	bool needs_msync =
		medium->platform.has_region && medium->platform.persistence == NVWAL_PERSISTENCE_NONE;
	struct statx st;

	if (medium->memory)
		medium->kind = NVWAL_MEDIUM_MEMORY;
	else if (medium->platform.persistence == NVWAL_PERSISTENCE_FAILED)
		medium->kind = NVWAL_MEDIUM_EMULATED;
	else if (!needs_msync && statx(medium->fd, "", AT_EMPTY_PATH, 0, &st) == 0 &&
			 (st.stx_attributes & STATX_ATTR_DAX))
		medium->kind = NVWAL_MEDIUM_FSDAX;
	else
		medium->kind = medium->emulate ? NVWAL_MEDIUM_EMULATED : NVWAL_MEDIUM_FILE;
}

static bool
open_medium(NvwalMedium *medium, const char *path, const Arguments *arguments)
{
	int flags = (access(path, F_OK) == 0 ? NVWAL_OPEN_PEEK : NVWAL_OPEN_CREATE) |
		(arguments->emulate ? NVWAL_OPEN_EMULATE : 0) | (arguments->memory ? NVWAL_OPEN_MEMORY : 0);
	NvwalError err;

	if (NvwalCheckPlace(path, NULL, &err) && NvwalMediumOpen(medium, path, flags, &err) &&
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

	Finding(
		"size", capacity <= most ? FINDING_OK : FINDING_PROBLEM,
		medium->memory
			? "Use a smaller nvwal_size, and give it here with --nvwal-size; or enlarge the file system: \"mount -o remount,size=SIZE\", or a container's --shm-size."
			: "Use a smaller nvwal_size, and give it here with --nvwal-size; or make room.",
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
	else if (medium->platform.hides_bad_blocks)
		Finding("health", FINDING_UNKNOWN, "Run this as root too, or see \"ndctl list -M\".",
				"only root can see whether it has bad blocks");
	else if (NvwalCountShutdowns(medium).device != 0)
		Finding("health", FINDING_OK, NULL, "no bad block is listed; unsafe shutdowns are counted");
	else
		Finding("health",
				medium->platform.has_region || medium->kind == NVWAL_MEDIUM_FSDAX ? FINDING_UNKNOWN
																				  : FINDING_OK,
				"After a power cut, see \"ndctl list --dimms --health\".",
				"no bad block is listed; unsafe shutdowns are not counted");
}

/* Returns the capacity that was checked for. */
static uint64
check_medium(NvwalRing *ring, const Arguments *arguments)
{
	uint64 capacity;

	check_platform(&ring->medium);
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

static int
count_missing_folders(const char *path)
{
	char *folder = pg_strdup(path);
	int count = 0;

	for (get_parent_directory(folder); !PathExists(folder) && errno == ENOENT;
		 get_parent_directory(folder))
		count++;
	pg_free(folder);
	return count;
}

/* One that somebody has put to use meanwhile stays. */
static void
remove_folders(const char *path, int count)
{
	char *folder = pg_strdup(path);

	while (count-- > 0)
	{
		get_parent_directory(folder);
		(void) rmdir(folder);
	}
	pg_free(folder);
}

/* Returns the capacity that was checked for, or 0 if the medium could not be opened. */
uint64
CheckMedium(NvwalRing *ring, const char *path, const Arguments *arguments)
{
	uint64 capacity = 0;
	int new_folders = arguments->memory ? count_missing_folders(path) : 0;

	if (open_medium(&ring->medium, path, arguments))
		capacity = check_medium(ring, arguments);
	NvwalMediumAbandon(&ring->medium);
	remove_folders(path, new_folders);
	return capacity;
}

int
RunCheck(const Arguments *arguments)
{
	const char *path = NvwalResolvePath(arguments->ring_path, ".");
	NvwalRing *ring = NewRing();
	uint64 capacity;
	bool fit;

	OutputText("path", path);
	BeginFindings(!arguments->json);
	capacity = CheckMedium(ring, path, arguments);
	OutputClose();
	fit = CountFindings(FINDING_PROBLEM) == 0;

	OutputText("medium", capacity != 0 ? NvwalMediumName(&ring->medium) : NULL);
	OutputNumber("size", capacity);
	OutputBool("fit", fit);

	/* Scripts take the verdict from the last line, or from the only message. */
	if (fit && !RingIsLoaded(ring) && !arguments->json)
		Say("This is about the medium only.  " PREFLIGHT_HINT);
	Say("\"%s\" is %s for a ring.", path, fit ? "fit" : "not fit");
	return fit ? NVWALCTL_OK : NVWALCTL_FAILED;
}
