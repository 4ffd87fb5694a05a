/*
 * verbs.c
 *	  One end of a connection, on libibverbs and librdmacm.
 *
 * It keeps to the verbs that every adapter with reliable connections has.
 */
#include "c.h"

#include <netdb.h>
#include <rdma/rdma_cma.h>

#include "rdma/library.h"

/* The most that can be asked for.  When the peer has no buffer, it means for ever, except on iWARP.
 */
#define RETRIES 7

struct NvwalEnd
{
	int receive_slots;
	uint8 traffic_class;
	struct ibv_context *device;
	struct ibv_pd *domain;
	struct ibv_mr *areas[NVWAL_AREAS];
	int region_usage;

	struct rdma_event_channel *requests;
	struct rdma_cm_id *listener;

	/* The connection */
	struct rdma_event_channel *events;
	struct rdma_cm_id *id;
	struct ibv_comp_channel *notifications;
	struct ibv_cq *cq;
	bool unanswered; /* it is a request that we have neither accepted nor rejected */
	NvwalKeyFields remote;
};

/* For a call that sets errno */
static bool
worked(bool success, const char *call, NvwalError *err)
{
	if (!success)
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "%s() failed: %m", call);
	return success;
}

/* For one that returns it */
static bool
returned(int error, const char *call, NvwalError *err)
{
	errno = error;
	return worked(error == 0, call, err);
}

/*
 * Make an identifier, and tie it to the device that has or reaches the address.  Without
 * a channel, calls on it wait for their own results.
 */
static bool
make_id(NvwalEnd *end, struct rdma_event_channel *channel, bool local, const char *address,
		const char *port, struct rdma_cm_id **id, NvwalError *err)
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	struct addrinfo *found;
	int error = getaddrinfo(address, port, &hints, &found);
	bool made;

	if (error != 0)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION, "%s", gai_strerror(error));
	made = worked(rdma_create_id(channel, id, NULL, RDMA_PS_TCP) == 0, "rdma_create_id", err) &&
		(end->traffic_class == 0 ||
		 worked(rdma_set_option(*id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &end->traffic_class,
								sizeof(end->traffic_class)) == 0,
				"rdma_set_option", err)) &&
		(local ? worked(rdma_bind_addr(*id, found->ai_addr) == 0, "rdma_bind_addr", err)
			   : worked(rdma_resolve_addr(*id, NULL, found->ai_addr, NVWAL_RESOLVE_TIMEOUT_MS) == 0,
						"rdma_resolve_addr", err));
	freeaddrinfo(found);
	return made;
}

static bool
verbs_open(const NvwalEndPlan *plan, NvwalEnd **result, NvwalError *err)
{
	NvwalEnd *end = *result = calloc(1, sizeof(NvwalEnd));
	struct rdma_cm_id *id = NULL;
	bool found;

	if (end == NULL)
		return worked(false, "calloc", err);
	end->receive_slots = plan->receive_slots;
	end->traffic_class = (uint8) plan->traffic_class;

	/* librdmacm keeps a device open for good. */
	found = make_id(end, NULL, plan->side == NVWAL_LINK_SENDER, plan->address, NULL, &id, err);
	if (id != NULL)
	{
		end->device = id->verbs;
		rdma_destroy_id(id);
	}
	if (found && end->device == NULL)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION, "that is the address of no one device");
	return found && worked((end->domain = ibv_alloc_pd(end->device)) != NULL, "ibv_alloc_pd", err);
}

static struct ibv_context *
verbs_device(const NvwalEnd *end)
{
	return end->device;
}

bool
NvwalPagesOnDemand(struct ibv_context *device)
{
	uint32 needed = IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ;
	struct ibv_device_attr_ex attributes;

	return ibv_query_device_ex(device, NULL, &attributes) == 0 &&
		(attributes.odp_caps.general_caps & IBV_ODP_SUPPORT) &&
		(attributes.odp_caps.per_transport_caps.rc_odp_caps & needed) == needed;
}

static bool
verbs_register(NvwalEnd *end, NvwalArea area, void *memory, size_t size, int usage, NvwalError *err)
{
	bool iwarp = end->device->device->transport_type == IBV_TRANSPORT_IWARP;
	unsigned int access = IBV_ACCESS_LOCAL_WRITE;

	/* On iWARP, the answer to a read is a write. */
	if ((usage & NVWAL_USE_WRITE_TARGET) || (iwarp && (usage & NVWAL_USE_READ_TARGET)))
		access |= IBV_ACCESS_REMOTE_WRITE;
	if (usage & (NVWAL_USE_FLUSH_VISIBLE | NVWAL_USE_FLUSH_DURABLE))
		access |= IBV_ACCESS_REMOTE_READ;
	if (area == NVWAL_AREA_REGION)
		end->region_usage = usage;

	/* The kernel will not pin file-system DAX. */
	end->areas[area] = ibv_reg_mr(end->domain, memory, size, access);
	if (end->areas[area] == NULL && errno == EOPNOTSUPP && NvwalPagesOnDemand(end->device))
		end->areas[area] = ibv_reg_mr(end->domain, memory, size, access | IBV_ACCESS_ON_DEMAND);
	return worked(end->areas[area] != NULL, "ibv_reg_mr", err);
}

static struct ibv_sge
piece_of(const NvwalEnd *end, NvwalArea area, size_t offset, size_t length)
{
	const struct ibv_mr *memory = end->areas[area];

	return (struct ibv_sge){(uintptr_t) memory->addr + offset, (uint32) length, memory->lkey};
}

static void
verbs_prefetch(NvwalEnd *end, size_t offset, size_t length)
{
	struct ibv_sge piece = piece_of(end, NVWAL_AREA_REGION, offset, length);

	(void) ibv_advise_mr(end->domain, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0, &piece, 1);
}

static void
verbs_close(NvwalEnd *end)
{
	for (int area = 0; area < NVWAL_AREAS; area++)
	{
		if (end->areas[area] != NULL)
			ibv_dereg_mr(end->areas[area]);
	}
	if (end->domain != NULL)
		ibv_dealloc_pd(end->domain);
	free(end);
}

static bool
make_channel(struct rdma_event_channel **channel, NvwalError *err)
{
	return worked((*channel = rdma_create_event_channel()) != NULL, "rdma_create_event_channel",
				  err);
}

static bool
verbs_listen(NvwalEnd *end, const char *address, const char *port, int *fd, NvwalError *err)
{
	if (!make_channel(&end->requests, err))
		return false;
	*fd = end->requests->fd;
	return make_id(end, end->requests, true, address, port, &end->listener, err) &&
		worked(rdma_listen(end->listener, 0) == 0, "rdma_listen", err);
}

static void
verbs_stop_listening(NvwalEnd *end)
{
	if (end->listener != NULL)
		rdma_destroy_id(end->listener);
	if (end->requests != NULL)
		rdma_destroy_event_channel(end->requests);
	end->listener = NULL;
	end->requests = NULL;
}

/* Give end->id a channel of its own, which outlasts the listener's, and its queues. */
static bool
equip(NvwalEnd *end, NvwalError *err)
{
	struct ibv_qp_init_attr queues = {.qp_type = IBV_QPT_RC,
									  .cap = {.max_send_wr = NVWAL_SEND_QUEUE_SIZE,
											  .max_recv_wr = end->receive_slots,
											  .max_send_sge = 1,
											  .max_recv_sge = 1}};

	if (!make_channel(&end->events, err) ||
		!worked(rdma_migrate_id(end->id, end->events) == 0, "rdma_migrate_id", err))
		return false;
	end->notifications = ibv_create_comp_channel(end->device);
	if (!worked(end->notifications != NULL, "ibv_create_comp_channel", err))
		return false;
	end->cq = queues.send_cq = queues.recv_cq = ibv_create_cq(
		end->device, NVWAL_SEND_QUEUE_SIZE + end->receive_slots, NULL, end->notifications, 0);
	return worked(end->cq != NULL, "ibv_create_cq", err) &&
		returned(ibv_req_notify_cq(end->cq, 0), "ibv_req_notify_cq", err) &&
		worked(rdma_create_qp(end->id, end->domain, &queues) == 0, "rdma_create_qp", err);
}

/* Take an event that must be of the expected kind, and the greeting that comes with it. */
static bool
take_event(struct rdma_event_channel *channel, enum rdma_cm_event_type expected,
		   struct rdma_cm_id **id, NvwalGreeting *greeting, NvwalError *err)
{
	struct rdma_cm_event *event;
	enum rdma_cm_event_type kind;

	if (!worked(rdma_get_cm_event(channel, &event) == 0, "rdma_get_cm_event", err))
		return false;
	kind = event->event;
	if (kind == expected)
	{
		*id = event->id;
		*greeting =
			NvwalGreetingIn(event->param.conn.private_data, event->param.conn.private_data_len);
	}
	rdma_ack_cm_event(event);
	return kind == expected || NvwalFail(err, NVWAL_ERROR_CONNECTION, "%s", rdma_event_str(kind));
}

static bool
verbs_next_request(NvwalEnd *end, NvwalGreeting *greeting, NvwalError *err)
{
	end->unanswered =
		take_event(end->requests, RDMA_CM_EVENT_CONNECT_REQUEST, &end->id, greeting, err);
	return end->unanswered && equip(end, err);
}

static bool
verbs_request(NvwalEnd *end, const char *address, const char *port, NvwalError *err)
{
	return make_id(end, NULL, false, address, port, &end->id, err) &&
		worked(rdma_resolve_route(end->id, NVWAL_RESOLVE_TIMEOUT_MS) == 0, "rdma_resolve_route",
			   err) &&
		equip(end, err);
}

static bool
verbs_connect(NvwalEnd *end, const NvwalGreeting *greeting, int *event_fd, int *cq_fd,
			  NvwalError *err)
{
	struct rdma_conn_param terms = {.private_data = greeting,
									.private_data_len = sizeof(*greeting),
									.responder_resources = RDMA_MAX_RESP_RES,
									.initiator_depth = RDMA_MAX_INIT_DEPTH,
									.flow_control = 1,
									.retry_count = RETRIES,
									.rnr_retry_count = RETRIES};
	bool accept = end->unanswered;

	*event_fd = end->events->fd;
	*cq_fd = end->notifications->fd;
	end->unanswered = false;
	return accept ? worked(rdma_accept(end->id, &terms) == 0, "rdma_accept", err)
				  : worked(rdma_connect(end->id, &terms) == 0, "rdma_connect", err);
}

static bool
verbs_next_event(NvwalEnd *end, NvwalGreeting *answer, NvwalError *err)
{
	return take_event(end->events, RDMA_CM_EVENT_ESTABLISHED, &end->id, answer, err);
}

static void
verbs_disconnect(NvwalEnd *end)
{
	if (end->id != NULL)
	{
		if (end->unanswered)
			rdma_reject(end->id, NULL, 0);
		else
			rdma_disconnect(end->id);
		if (end->id->qp != NULL)
			rdma_destroy_qp(end->id);
		rdma_destroy_id(end->id);
	}
	if (end->cq != NULL)
		ibv_destroy_cq(end->cq);
	if (end->notifications != NULL)
		ibv_destroy_comp_channel(end->notifications);
	if (end->events != NULL)
		rdma_destroy_event_channel(end->events);
	end->id = NULL;
	end->cq = NULL;
	end->notifications = NULL;
	end->events = NULL;
	end->unanswered = false;
}

static bool
verbs_local_key(const NvwalEnd *end, NvwalKeyFields *key, NvwalError *err)
{
	const struct ibv_mr *region = end->areas[NVWAL_AREA_REGION];

	*key = (NvwalKeyFields){(uintptr_t) region->addr, region->length, region->rkey,
							(uint8) end->region_usage};
	return true;
}

static bool
verbs_use_key(NvwalEnd *end, const NvwalKeyFields *key, NvwalError *err)
{
	end->remote = *key;
	return true;
}

static bool
post(NvwalEnd *end, enum ibv_wr_opcode opcode, struct ibv_sge piece, size_t remote_offset,
	 NvwalError *err)
{
	struct ibv_send_wr *refused;
	struct ibv_send_wr request = {
		.opcode = opcode,
		.send_flags = opcode == IBV_WR_RDMA_WRITE ? 0 : IBV_SEND_SIGNALED,
		.sg_list = &piece,
		.num_sge = 1,
		.wr.rdma = {end->remote.address + remote_offset, end->remote.rkey},
	};

	return returned(ibv_post_send(end->id->qp, &request, &refused), "ibv_post_send", err);
}

static bool
verbs_write(NvwalEnd *end, size_t remote_offset, size_t offset, size_t length, NvwalError *err)
{
	return post(end, IBV_WR_RDMA_WRITE, piece_of(end, NVWAL_AREA_REGION, offset, length),
				remote_offset, err);
}

static bool
verbs_flush(NvwalEnd *end, NvwalError *err)
{
	return post(end, IBV_WR_RDMA_READ, piece_of(end, NVWAL_AREA_SINK, 0, NVWAL_FLUSH_SIZE), 0, err);
}

static bool
verbs_send(NvwalEnd *end, size_t offset, size_t length, NvwalError *err)
{
	return post(end, IBV_WR_SEND, piece_of(end, NVWAL_AREA_MESSAGES, offset, length), 0, err);
}

static bool
verbs_receive(NvwalEnd *end, size_t offset, NvwalError *err)
{
	struct ibv_sge piece = piece_of(end, NVWAL_AREA_MESSAGES, offset, NVWAL_MAX_MESSAGE);
	struct ibv_recv_wr request = {.sg_list = &piece, .num_sge = 1};
	struct ibv_recv_wr *refused;

	return returned(ibv_post_recv(end->id->qp, &request, &refused), "ibv_post_recv", err);
}

static NvwalPoll
verbs_poll(NvwalEnd *end, struct ibv_wc *completion, NvwalError *err)
{
	int count = ibv_poll_cq(end->cq, 1, completion);

	if (count >= 0)
		return count > 0 ? NVWAL_POLL_GOT : NVWAL_POLL_NOTHING;
	NvwalFail(err, NVWAL_ERROR_CONNECTION, "ibv_poll_cq() failed");
	return NVWAL_POLL_FAILED;
}

static bool
verbs_rearm(NvwalEnd *end, NvwalError *err)
{
	struct ibv_cq *cq;
	void *context;

	if (ibv_get_cq_event(end->notifications, &cq, &context) != 0)
		return worked(errno == EAGAIN, "ibv_get_cq_event", err);
	ibv_ack_cq_events(cq, 1);
	return returned(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq", err);
}

const NvwalLibraryOps NvwalVerbsTable = {
	.library = NVWAL_LIBRARY_VERBS,
	.open = verbs_open,
	.device = verbs_device,
	.register_area = verbs_register,
	.prefetch = verbs_prefetch,
	.close = verbs_close,
	.listen = verbs_listen,
	.next_request = verbs_next_request,
	.stop_listening = verbs_stop_listening,
	.request = verbs_request,
	.connect = verbs_connect,
	.disconnect = verbs_disconnect,
	.next_event = verbs_next_event,
	.local_key = verbs_local_key,
	.use_key = verbs_use_key,
	.write = verbs_write,
	.flush = verbs_flush,
	.send = verbs_send,
	.receive = verbs_receive,
	.poll = verbs_poll,
	.rearm = verbs_rearm,
};
