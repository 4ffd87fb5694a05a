/*
 * check_platform.c
 *	  nvwalctl check: what a medium is, how it is flushed, and how it is aligned.
 */
#include "postgres_fe.h"

#include <libpmem.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "core/ring/files.h"
#include "tools/nvwalctl/check.h"

#define HUGE_PAGE NVWAL_HEADER_SIZE
#define EXTENTS_TO_CHECK 256

static void
check_kind(const NvwalMedium *medium)
{
	switch (medium->kind)
	{
		case NVWAL_MEDIUM_DEVDAX:
			Finding("medium", FINDING_OK, NULL, "devdax: a DAX device");
			break;
		case NVWAL_MEDIUM_FSDAX:
			Finding("medium", FINDING_OK, NULL, "fsdax: a file on a DAX file system");
			break;
		case NVWAL_MEDIUM_FILE:
			Finding("medium", FINDING_WARNING,
					"Use a DAX device, or a file system mounted with \"-o dax\".",
					"file: not persistent memory; safe, but no faster than stock PostgreSQL");
			break;
		case NVWAL_MEDIUM_EMULATED:
			Finding("medium", FINDING_WARNING, "Use nvwal_emulate only for trials.",
					"emulated: a power cut or reboot can lose commits and corrupt the cluster");
			break;
	}
}

static void
check_flush(const NvwalMedium *medium)
{
	if (medium->kind == NVWAL_MEDIUM_FILE)
		Finding("flush", FINDING_OK, NULL, "msync");
	else if (pmem_has_auto_flush() == 1)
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

void
CheckPlatform(const NvwalMedium *medium)
{
	check_kind(medium);
	check_flush(medium);
	if (medium->kind == NVWAL_MEDIUM_DEVDAX)
		check_device_alignment(medium);
	else if (medium->kind == NVWAL_MEDIUM_FSDAX)
		check_file_alignment(medium);
	else
		Finding("alignment", FINDING_OK, NULL, "it matters only on persistent memory");
}
