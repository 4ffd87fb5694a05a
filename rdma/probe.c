/*
 * probe.c
 *	  Trying out this host's RDMA devices, on plain verbs.
 *
 * Memory is registered and let go again.  No connection is made and no key is
 * handed out, so nothing can write to it.
 */
#include "c.h"

#include <infiniband/verbs.h>

#include "rdma/api.h"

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

/* These are the capabilities that librpma asks for. */
static bool
pages_on_demand(const struct ibv_odp_caps *caps)
{
	uint32 needed = IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ;

	return (caps->general_caps & IBV_ODP_SUPPORT) &&
		(caps->per_transport_caps.rc_odp_caps & needed) == needed;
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
	struct ibv_device_attr_ex attributes;
	int error = context != NULL ? ibv_query_device_ex(context, NULL, &attributes) : errno;

	*result = (NvwalRdmaDevice){.open_errno = error};
	strlcpy(result->name, ibv_get_device_name(device), sizeof(result->name));
	if (context == NULL)
		return;
	if (error == 0)
	{
		result->active = has_active_port(context, attributes.orig_attr.phys_port_cnt);
		result->on_demand_paging = pages_on_demand(&attributes.odp_caps);
		if (memory != NULL)
			result->register_errno =
				try_to_register(context, memory, size, result->on_demand_paging);
	}
	ibv_close_device(context);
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
	return count;
}

const NvwalRdmaProbeOps NvwalRdmaProbeTable = {.probe = probe};
