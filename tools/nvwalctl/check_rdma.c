/*
 * check_rdma.c
 *	  nvwalctl check: could a ring on this medium receive WAL over RDMA?
 *
 * It works without, so a "no" is only a warning unless RDMA was asked for.
 */
#include "postgres_fe.h"

#include <sys/resource.h>

#include "rdma/api.h"
#include "tools/nvwalctl/check.h"

#define MAX_DEVICES 32

#define LIMIT_REMEDY "Raise \"ulimit -l\", or LimitMEMLOCK under systemd, for the server."
#define MEDIUM_REMEDY "To receive WAL over RDMA, put the ring on a DAX device."
#define MEMORY_REMEDY "Try a ring on another tmpfs, or receive WAL over TCP."

static void
check_locked_memory(uint64 capacity, Severity lack)
{
	/* The queues are locked in memory too. */
	uint64 needed = capacity + NVWAL_MB;
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
		Finding("locked_memory", FINDING_OK, NULL, "there is no limit");
	else
		Finding("locked_memory", limit.rlim_cur >= needed ? FINDING_OK : lack, LIMIT_REMEDY,
				"the limit is " UINT64_FORMAT " kB, and receiving over RDMA needs " UINT64_FORMAT
				" kB",
				(uint64) limit.rlim_cur / 1024, needed / 1024);
}

static bool
has_connected(const NvwalRdmaDevice *device)
{
	return device->library != NVWAL_LIBRARY_AUTO;
}

static void
report_device(const NvwalRdmaDevice *device, Severity lack)
{
	if (device->open_errno != 0)
		Finding("rdma_device", lack, "Let the server's user open /dev/infiniband/uverbs*.",
				"%s cannot be opened: %s", device->name, strerror(device->open_errno));
	else if (!device->active)
		Finding("rdma_device", lack, "Check the cable and \"rdma link\".", "%s is down",
				device->name);
	else if (!has_connected(device))
		Finding("rdma_device", lack,
				"Give its interface an IP address, let the server's user open "
				"/dev/infiniband/rdma_cm, and see \"ulimit -l\".  An adapter without reliable "
				"connections, such as EFA, cannot be used.",
				"%s is up, but cannot connect to itself: %s", device->name, device->failure);
	else
		Finding("rdma_device", FINDING_OK, NULL,
				"%s is up, connects to itself through %s, and has %son-demand paging", device->name,
				NvwalLibraryNames[device->library], device->on_demand_paging ? "" : "no ");
}

/* The first two rules are the receiver's own. */
static void
report_registration(const NvwalRdmaDevice *device, const NvwalMedium *medium, size_t tried,
					Severity lack)
{
	const char *name = "registration";
	const char *remedy = medium->kind == NVWAL_MEDIUM_MEMORY ? MEMORY_REMEDY : MEDIUM_REMEDY;

	if (medium->kind == NVWAL_MEDIUM_FILE)
		Finding(name, lack, MEDIUM_REMEDY, "%s cannot write to an ordinary file", device->name);
	else if (medium->kind == NVWAL_MEDIUM_FSDAX && !device->on_demand_paging)
		Finding(name, lack, MEDIUM_REMEDY,
				"%s cannot write to file-system DAX without on-demand paging", device->name);
	else if (device->register_errno != 0)
		Finding(name, lack, device->register_errno == ENOMEM ? LIMIT_REMEDY : remedy,
				"%s cannot register the medium: %s", device->name,
				strerror(device->register_errno));
	else if (tried == 0)
		Finding(name, FINDING_WARNING, "Remove the file, and run this again.",
				"the file is too short to try on %s", device->name);
	else
		Finding(name, FINDING_OK, NULL, "%s can register the medium (tried with %zu MB)",
				device->name, (size_t) (tried / NVWAL_MB));
}

static void
report_devices(const NvwalRdmaDevice *devices, int count, const NvwalMedium *medium, size_t tried,
			   Severity lack)
{
	bool any_fit = false;

	if (count == 0)
		Finding("rdma_device", lack,
				"For RDMA, check \"rdma link\", and install the device's provider "
				"(ibverbs-providers).",
				"there is none, so WAL can come only over TCP");
	for (int i = 0; i < count; i++)
		any_fit |= has_connected(&devices[i]);
	for (int i = 0; i < count; i++)
	{
		/* A spare adapter that is unplugged does no harm. */
		Severity severity = any_fit && !has_connected(&devices[i]) ? FINDING_WARNING : lack;

		report_device(&devices[i], severity);
		if (devices[i].active)
			report_registration(&devices[i], medium, tried, severity);
	}
}

void
CheckRdma(const NvwalMedium *medium, uint64 capacity, bool required)
{
	Severity lack = required ? FINDING_PROBLEM : FINDING_WARNING;
	size_t size = medium->kind != NVWAL_MEDIUM_FILE && medium->length > NVWAL_HEADER_SIZE
		? Min(capacity, medium->length - NVWAL_HEADER_SIZE)
		: 0;
	NvwalRdmaDevice devices[MAX_DEVICES];
	NvwalError err;
	const NvwalRdmaProbeOps *module = NvwalLoadRdmaModule("NvwalRdmaProbeTable", &err);
	int count = module == NULL ? 0
							   : module->probe(size > 0 ? medium->base + NVWAL_HEADER_SIZE : NULL,
											   size, devices, MAX_DEVICES);

	/* File-system DAX is paged on demand if it works at all, and then is not locked. */
	if (required || (count > 0 && medium->kind != NVWAL_MEDIUM_FILE))
		check_locked_memory(medium->kind == NVWAL_MEDIUM_FSDAX ? 0 : capacity, lack);
	else
		Finding("locked_memory", FINDING_OK, NULL, "none is needed without RDMA");

	if (module != NULL)
		report_devices(devices, count, medium, size, lack);
	else
		Finding("rdma_device", lack, err.hint[0] != '\0' ? err.hint : "Install nvwal again.", "%s",
				err.message);
}
