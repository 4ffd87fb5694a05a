/*
 * platform.c
 *	  Telling persistent memory from memory that only maps like it.
 *
 * Every DAX device maps and flushes, and libpmem calls them all persistent.  The
 * difference shows only in sysfs, where any user can read it:
 *
 *	  ndbus0/provider				who has announced the memory
 *	  ndbus0/nmem0/nfit/flags		the state of a module
 *	  ndbus0/region0/devtype		nd_pmem or nd_volatile
 *	  ndbus0/region0/mapping0		"nmem0,...", for each module in the region
 *	  ndbus0/region0/.../dax0.0		the device, or a file system's block device
 *
 * Memory is taken for persistent only if all of these say so.
 */
#include "c.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/ring/files.h"
#include "core/ring/medium.h"

#define VOLATILE_REMEDY \
	"Choose persistent memory.  For real data in ordinary memory, name a file on a tmpfs, and " \
	"use " NVWAL_MEMORY_SWITCH "."
#define MODULE_REMEDY \
	"See \"ndctl list --dimms --health\", and repair or replace the module.  Until then, choose " \
	"another medium."

/*
 * The flags of a module that rule it out.  A crashed ring there can still be drained:
 * what is left of an earlier save has another token, and a partial one fails its checks.
 */
static const struct
{
	const char *flag;
	const char *meaning;
} module_faults[] = {
	{"not_armed", "is not armed, so it would save nothing in a power cut"},
	{"save_fail", "failed to save its contents at the last power cut"},
	{"restore_fail", "failed to restore its contents at this boot"},
};

typedef struct Question
{
	bool is_device;
	NvwalAlarms *alarms; /* to listen for, or NULL */
} Question;

/* The first line of a file in sysfs.  It is empty if that cannot be read. */
typedef struct Attribute
{
	bool found;
	char text[256];
} Attribute;

pg_attribute_printf(1, 2) static Attribute attribute(const char *fmt, ...)
{
	Attribute result = {0};
	char path[PATH_MAX];
	NvwalError ignored;
	va_list args;

	va_start(args, fmt);
	vsnprintf(path, sizeof(path), fmt, args);
	va_end(args);
	result.found = NvwalReadFile(path, result.text, sizeof(result.text) - 1, 0, &ignored) >= 0;
	result.text[strcspn(result.text, "\n")] = '\0';
	return result;
}

/* Of two findings that are equally bad, the first is kept. */
pg_attribute_printf(4, 5) static void note(NvwalPlatform *platform, NvwalPersistence persistence,
										   const char *remedy, const char *fmt, ...)
{
	va_list args;

	if (persistence <= platform->persistence)
		return;
	platform->persistence = persistence;
	platform->remedy = remedy;
	va_start(args, fmt);
	vsnprintf(platform->reason, sizeof(platform->reason), fmt, args);
	va_end(args);
}

#define FAULT(platform, remedy, ...) note(platform, NVWAL_PERSISTENCE_FAILED, remedy, __VA_ARGS__)
#define DOUBT(platform, ...) note(platform, NVWAL_PERSISTENCE_UNKNOWN, NULL, __VA_ARGS__)

/*
 * A module that counts its unsafe shutdowns shows flush_fail after each, however
 * sound it is.  health.c goes by the count then, which tells whether one concerns the ring.
 */
static void
ask_module(NvwalPlatform *platform, const char *region, const char *module)
{
	Attribute flags = attribute("%s/../%s/nfit/flags", region, module);

	if (!flags.found)
		DOUBT(platform, "module %s does not report its state", module);
	for (size_t i = 0; i < lengthof(module_faults); i++)
	{
		if (strstr(flags.text, module_faults[i].flag) != NULL)
			FAULT(platform, MODULE_REMEDY, "module %s %s", module, module_faults[i].meaning);
	}
	if (strstr(flags.text, "flush_fail") != NULL &&
		!attribute("%s/../%s/nfit/dirty_shutdown", region, module).found)
	{
		platform->lost_flushes = true;
		FAULT(platform, MODULE_REMEDY, "module %s missed the last writes before a power cut",
			  module);
	}
}

/*
 * The kernel reads a module's flags only at boot.  When the firmware reports a change of
 * health later, it marks that file for all who have read it, until they read it again.
 * We never do, so the mark lasts, in every process that inherits the file.
 */
static void
listen_to_module(NvwalPlatform *platform, const char *region, const char *module,
				 NvwalAlarms *alarms)
{
	char path[PATH_MAX];
	char byte;
	int fd;

	snprintf(path, sizeof(path), "%s/../%s/nfit/flags", region, module);
	fd = alarms->count < NVWAL_MAX_MODULES ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (fd >= 0 && read(fd, &byte, 1) >= 0)
	{
		alarms->files[alarms->count++] = (struct pollfd){.fd = fd, .events = POLLPRI};
		return;
	}
	DOUBT(platform, "module %s cannot be watched", module);
	if (fd >= 0)
		close(fd);
}

static void
ask_modules(NvwalPlatform *platform, const char *region, NvwalAlarms *alarms)
{
	Attribute mapping;
	int count = 0;

	for (; (mapping = attribute("%s/mapping%d", region, count)).found; count++)
	{
		mapping.text[strcspn(mapping.text, ",")] = '\0';
		ask_module(platform, region, mapping.text);
		if (alarms != NULL)
			listen_to_module(platform, region, mapping.text, alarms);
	}
	if (count == 0)
		DOUBT(platform, "no module stands behind it, as with memory reserved by memmap=");
}

/* Anyone can read a region's bad blocks, but only root can tell where a device lies in it. */
static void
ask_for_bad_blocks(NvwalPlatform *platform, const char *region)
{
	Attribute list = attribute("%s/badblocks", region);

	if (geteuid() == 0 || (list.found && list.text[0] == '\0'))
		return;
	platform->hides_bad_blocks = true;
	DOUBT(platform, "only root can see whether it has bad blocks");
}

static void
ask_region(NvwalPlatform *platform, const char *region, bool is_volatile, Question question)
{
	const char *name = last_dir_separator(region) + 1;

	platform->has_region = true;

	/* The kernel maps such a file so that it takes msync, which the host does answer. */
	if (strcmp(attribute("%s/../provider", region).text, "virtio-pmem") == 0)
	{
		if (question.is_device)
			FAULT(platform, "Put a file system on it, and name a file there.  " VOLATILE_REMEDY,
				  "it is virtio-pmem, which the host saves only when a file is synced");
		return;
	}

	if (is_volatile)
		FAULT(platform, VOLATILE_REMEDY, "the firmware declares %s volatile", name);
	ask_modules(platform, region, question.alarms);
	if (strcmp(attribute("%s/read_only", region).text, "1") == 0)
		FAULT(platform, MODULE_REMEDY, "%s is marked read-only, as for a failed module", name);
	if (attribute("%s/persistence_domain", region).text[0] == '\0')
		DOUBT(platform, "the firmware does not say that it saves %s in a power cut", name);
	ask_for_bad_blocks(platform, region);
	platform->persistence = Max(platform->persistence, NVWAL_PERSISTENCE_OK);
}

/* NOLINTBEGIN(misc-no-recursion): volumes are made of volumes */
static void ask_below(NvwalPlatform *platform, const char *link, Question question);

/* A volume of the device mapper, or of md, is as good as the worst of its parts. */
static void
ask_parts(NvwalPlatform *platform, const char *volume, Question question)
{
	char path[PATH_MAX];
	const struct dirent *entry;
	DIR *parts;

	snprintf(path, sizeof(path), "%s/slaves", volume);
	parts = opendir(path);
	if (parts == NULL)
		return;
	while ((entry = readdir(parts)) != NULL)
	{
		snprintf(path, sizeof(path), "%s/slaves/%s", volume, entry->d_name);
		if (entry->d_name[0] != '.')
			ask_below(platform, path, question);
	}
	closedir(parts);
}

/* Go from a device's folder in sysfs up to its region, if it has one. */
static void
ask_below(NvwalPlatform *platform, const char *link, Question question)
{
	char folder[PATH_MAX];

	if (realpath(link, folder) == NULL)
		return;
	for (; strlen(folder) > 1; get_parent_directory(folder))
	{
		Attribute type = attribute("%s/devtype", folder);
		bool is_volatile = strcmp(type.text, "nd_volatile") == 0;

		if (is_volatile || strcmp(type.text, "nd_pmem") == 0)
		{
			ask_region(platform, folder, is_volatile, question);
			return;
		}
		ask_parts(platform, folder, question);
	}
}
/* NOLINTEND(misc-no-recursion) */

/* "fd" is a DAX device, a file or a folder. */
static NvwalPlatform
ask_device(int fd, NvwalAlarms *alarms)
{
	NvwalPlatform platform = {0};
	char link[64];
	struct stat st;

	if (fstat(fd, &st) != 0)
		return platform;
	if (S_ISCHR(st.st_mode))
		snprintf(link, sizeof(link), "/sys/dev/char/%u:%u", major(st.st_rdev), minor(st.st_rdev));
	else
		snprintf(link, sizeof(link), "/sys/dev/block/%u:%u", major(st.st_dev), minor(st.st_dev));
	ask_below(&platform, link, (Question){S_ISCHR(st.st_mode), alarms});

	if (S_ISCHR(st.st_mode) && !platform.has_region)
		FAULT(&platform, VOLATILE_REMEDY,
			  "it is ordinary memory that was set aside, such as soft-reserved or CXL memory");
	return platform;
}

/* The first CPU's flags are enough. */
static bool
is_guest(void)
{
	char text[8192] = {0};
	NvwalError ignored;

	return NvwalReadFile("/proc/cpuinfo", text, sizeof(text) - 1, 0, &ignored) < 0 ||
		strstr(text, " hypervisor") != NULL;
}

/* The caller closes the files that this adds to "alarms". */
NvwalPlatform
NvwalAskPlatform(int fd, NvwalAlarms *alarms)
{
	NvwalPlatform platform = ask_device(fd, alarms);

	if (platform.persistence == NVWAL_PERSISTENCE_OK && is_guest())
		DOUBT(&platform, "this is a virtual machine, whose host may keep it in ordinary memory");
	return platform;
}

/*
 * All that can change while the machine runs.  Only root can tell whether an alarm is for
 * a dead battery or for a warm day, so each counts as a failure.
 */
NvwalPlatform
NvwalAskPlatformAgain(int fd, NvwalAlarms alarms)
{
	NvwalPlatform platform = ask_device(fd, NULL);

	/* The region has not gone: sysfs could not be read just now. */
	if (!platform.has_region)
		platform = (NvwalPlatform){.has_region = true};
	if (poll(alarms.files, alarms.count, 0) > 0)
		FAULT(&platform,
			  "See \"ndctl list --dimms --health\".  If the modules are sound, a restart trusts "
			  "them again.",
			  "one of its modules has raised a health alarm");
	return platform;
}
