/*
 * probe.c
 *	  Trying out this host's RDMA devices.
 *
 * The caller's memory is registered and let go again.  No key to it is handed out, so
 * nothing can write to it.  A device's connection to itself has memory of its own.
 */
#include "c.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include "rdma/library.h"
#include "rdma/setup.h"

#define CONNECT_TIMEOUT_MS 5000
#define LOOK_INTERVAL_USEC 1000
#define NOT_TRIED "the connection manager knows no IP address of it"

/* Both ends of a device's connection to itself */
typedef struct Loop
{
	NvwalLink *sender;
	NvwalLink *receiver;
	int64 deadline;
	NvwalGreeting source; /* random bytes, which also tell our request from a stranger's */
	NvwalGreeting target;
} Loop;

static bool
has_active_port(struct ibv_context *context, int ports)
{
	for (int port = 1; port <= ports; port++)
	{
		struct ibv_port_attr attributes;

		if (ibv_query_port(context, port, &attributes) == 0 && attributes.state == IBV_PORT_ACTIVE)
			return true;
	}
	return false;
}

/* As a receiver does: pin the memory if the kernel allows that, else page it on demand. */
static int
try_to_register(struct ibv_context *context, void *memory, size_t size, bool on_demand)
{
	unsigned int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
	struct ibv_pd *domain = ibv_alloc_pd(context);
	struct ibv_mr *region;
	int error;

	if (domain == NULL)
		return errno;
	region = ibv_reg_mr(domain, memory, size, access);
	if (region == NULL && errno == EOPNOTSUPP && on_demand)
		region = ibv_reg_mr(domain, memory, size, access | IBV_ACCESS_ON_DEMAND);
	error = region != NULL ? ibv_dereg_mr(region) : errno;
	ibv_dealloc_pd(domain);
	return error;
}

static void
probe_device(struct ibv_device *device, void *memory, size_t size, NvwalRdmaDevice *result)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_device_attr attributes;
	int error = context != NULL ? ibv_query_device(context, &attributes) : errno;

	*result = (NvwalRdmaDevice){.open_errno = error, .failure = NOT_TRIED};
	strlcpy(result->name, ibv_get_device_name(device), sizeof(result->name));
	if (context == NULL)
		return;
	if (error == 0)
	{
		result->active = has_active_port(context, attributes.phys_port_cnt);
		result->on_demand_paging = NvwalPagesOnDemand(context);
		if (memory != NULL)
			result->register_errno =
				try_to_register(context, memory, size, result->on_demand_paging);
	}
	ibv_close_device(context);
}

static bool
look_again(const Loop *loop, NvwalError *err)
{
	pg_usleep(LOOK_INTERVAL_USEC);
	return NvwalDeadline(0) < loop->deadline || NvwalFail(err, NVWAL_ERROR_CONNECTION, "timed out");
}

/* One process runs both ends, so neither may sleep until it has news. */
static bool
connect_loop(Loop *loop, const char *address, NvwalError *err)
{
	int port = NVWAL_TRIAL_FIRST_PORT;
	NvwalGreeting greeting;
	NvwalMessage message;

	if (!NvwalLinkListenFrom(loop->sender, address, &port, NVWAL_TRIAL_LAST_PORT, err) ||
		!NvwalLinkRequest(loop->receiver, address, port, err) ||
		!NvwalLinkConnect(loop->receiver, &loop->source, err))
		return false;
	while (!NvwalLinkEstablished(loop->receiver, &greeting))
	{
		NvwalPoll request = NvwalLinkNextRequest(loop->sender, &greeting, err);

		if (request == NVWAL_POLL_GOT && memcmp(&greeting, &loop->source, sizeof(greeting)) != 0)
			NvwalLinkDisconnect(loop->sender);
		else if (request == NVWAL_POLL_GOT && !NvwalLinkConnect(loop->sender, &greeting, err))
			return false;
		if (request == NVWAL_POLL_FAILED ||
			NvwalLinkPollOrArm(loop->receiver, NVWAL_MESSAGE_BATCH, &message, err) ==
				NVWAL_POLL_FAILED ||
			!look_again(loop, err))
			return false;
	}
	return true;
}

/* Do once all that a stream does: a message, a write and a flush. */
static bool
exercise_loop(Loop *loop, NvwalError *err)
{
	NvwalMessage message = {.type = NVWAL_MESSAGE_KEY};
	size_t size;

	if (!NvwalLinkLocalKey(loop->receiver, &message.key.memory, err) ||
		!NvwalLinkSend(loop->receiver, &message, err))
		return false;
	while (NvwalLinkFlushed(loop->sender) == 0)
	{
		NvwalPoll key = NvwalLinkPollOrArm(loop->sender, NVWAL_MESSAGE_KEY, &message, err);

		if (key == NVWAL_POLL_GOT &&
			!(NvwalLinkUseKey(loop->sender, &message.key.memory, NVWAL_FLUSH_VISIBLE, &size, err) &&
			  NvwalLinkWrite(loop->sender, 0, 0, sizeof(loop->source), err) &&
			  NvwalLinkFlush(loop->sender, err)))
			return false;
		if (key == NVWAL_POLL_FAILED || !look_again(loop, err))
			return false;
	}
	return memcmp(&loop->source, &loop->target, sizeof(loop->target)) == 0 ||
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "what it wrote did not arrive");
}

/* The first failure is kept, since a device's later addresses tend to be link-local. */
static void
try_loop(NvwalLink *sender, const char *address, NvwalRdmaDevice *device)
{
	Loop loop = {.sender = sender, .deadline = NvwalDeadline(CONNECT_TIMEOUT_MS)};
	NvwalError err;

	loop.receiver = NvwalLinkOpen(NVWAL_LINK_RECEIVER, address, (NvwalRdmaOptions){0}, &err);
	if (loop.receiver != NULL && NvwalRandom(&loop.source, sizeof(loop.source), &err) &&
		NvwalLinkRegister(sender, &loop.source, sizeof(loop.source), NVWAL_FLUSH_NONE, &err) &&
		NvwalLinkRegister(loop.receiver, &loop.target, sizeof(loop.target), NVWAL_FLUSH_VISIBLE,
						  &err) &&
		connect_loop(&loop, address, &err) && exercise_loop(&loop, &err))
		device->library = NvwalLinkLibrary(sender);
	else if (strcmp(device->failure, NOT_TRIED) == 0)
		strlcpy(device->failure, err.message, sizeof(device->failure));
	if (loop.receiver != NULL)
		NvwalLinkClose(loop.receiver);
}

/* Have the device that owns this address connect to itself, unless it has done so. */
static void
try_address(const struct sockaddr *socket_address, NvwalRdmaDevice *devices, int count)
{
	char address[NI_MAXHOST];
	NvwalError err;
	NvwalLink *sender;

	/* This fails for what is no IP address. */
	if (socket_address == NULL ||
		getnameinfo(socket_address, sizeof(struct sockaddr_in6), address, sizeof(address), NULL, 0,
					NI_NUMERICHOST) != 0)
		return;
	sender = NvwalLinkOpen(NVWAL_LINK_SENDER, address, (NvwalRdmaOptions){0}, &err);
	if (sender == NULL)
		return;
	for (int i = 0; i < count; i++)
	{
		if (devices[i].active && devices[i].library == NVWAL_LIBRARY_AUTO &&
			strcmp(devices[i].name, NvwalLinkDevice(sender)) == 0)
			try_loop(sender, address, &devices[i]);
	}
	NvwalLinkClose(sender);
}

static void
try_addresses(NvwalRdmaDevice *devices, int count)
{
	struct ifaddrs *addresses;

	if (getifaddrs(&addresses) != 0)
		return;
	for (const struct ifaddrs *entry = addresses; entry != NULL; entry = entry->ifa_next)
	{
		if (!(entry->ifa_flags & IFF_LOOPBACK))
			try_address(entry->ifa_addr, devices, count);
	}
	freeifaddrs(addresses);
}

static int
probe(void *memory, size_t size, NvwalRdmaDevice *devices, int limit)
{
	int count;
	struct ibv_device **list = ibv_get_device_list(&count);

	if (list == NULL)
		return 0;
	count = Min(count, limit);
	for (int i = 0; i < count; i++)
		probe_device(list[i], memory, size, &devices[i]);
	ibv_free_device_list(list);
	if (count > 0)
		try_addresses(devices, count);
	return count;
}

const NvwalRdmaProbeOps NvwalRdmaProbeTable = {
	.probe = probe, .prepare = NvwalRdmaPrepare, .join = NvwalRdmaJoin};
