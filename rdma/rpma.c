/*
 * rpma.c
 *	  One end of a connection, on librpma.
 *
 * librpma is no longer maintained, and is leaving the distributions.  So it is loaded
 * on first use, and neither the build nor the module needs it.
 */
#include "c.h"

#include "rdma/library.h"

#if !__has_include(<librpma.h>)

const NvwalLibraryOps *
NvwalLoadRpma(NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_CONNECTION, "nvwal was built without it");
	return NULL;
}

#else

#include <dlfcn.h>
#include <librpma.h>

#define SAME(ours, theirs) StaticAssertDecl(NVWAL_USE_##ours == RPMA_MR_USAGE_##theirs, #ours)
SAME(READ_TARGET, READ_DST);
SAME(WRITE_SOURCE, WRITE_SRC);
SAME(WRITE_TARGET, WRITE_DST);
SAME(FLUSH_VISIBLE, FLUSH_TYPE_VISIBILITY);
SAME(FLUSH_DURABLE, FLUSH_TYPE_PERSISTENT);
SAME(SEND, SEND);
SAME(RECEIVE, RECV);

/* clang-format off */
#define FUNCTIONS(F) \
	F(conn_cfg_delete) F(conn_cfg_new) F(conn_cfg_set_cq_size) F(conn_cfg_set_rq_size) \
	F(conn_cfg_set_sq_size) F(conn_cfg_set_timeout) F(conn_delete) F(conn_disconnect) \
	F(conn_get_cq) F(conn_get_event_fd) F(conn_get_private_data) F(conn_next_event) \
	F(conn_req_connect) F(conn_req_delete) F(conn_req_get_private_data) F(conn_req_new) \
	F(conn_req_recv) F(cq_get_fd) F(cq_get_wc) F(cq_wait) F(ep_get_fd) F(ep_listen) \
	F(ep_next_conn_req) F(ep_shutdown) F(err_2str) F(log_set_function) F(mr_advise) \
	F(mr_dereg) F(mr_get_descriptor) F(mr_get_descriptor_size) F(mr_reg) F(mr_remote_delete) \
	F(mr_remote_from_descriptor) F(peer_delete) F(peer_new) F(read) F(recv) F(send) \
	F(utils_conn_event_2str) F(utils_get_ibv_context) F(write)

#define DECLARE(name) __typeof__(rpma_##name) *name;
static struct { FUNCTIONS(DECLARE) } rpma;
/* clang-format on */

struct NvwalEnd
{
	struct ibv_context *device;
	struct rpma_peer *peer;
	struct rpma_conn_cfg *config;
	struct rpma_mr_local *areas[NVWAL_AREAS];
	int flushes; /* the NVWAL_USE_FLUSH bits that the region's key must have */
	struct rpma_ep *listener;

	/* The connection, which begins as a request */
	struct rpma_conn_req *request;
	struct rpma_conn *conn;
	struct rpma_cq *cq;
	struct rpma_mr_remote *remote;
};

/* librpma says why a call failed only to its log. */
static char last_complaint[256];

static void pg_attribute_printf(5, 6)
	remember_complaint(enum rpma_log_level level, const char *file, const int line,
					   const char *function, const char *format, ...)
{
	va_list args;

	if (level > RPMA_LOG_LEVEL_ERROR || last_complaint[0] != '\0')
		return;
	va_start(args, format);
	vsnprintf(last_complaint, sizeof(last_complaint), format, args);
	va_end(args);
	last_complaint[strcspn(last_complaint, "\n")] = '\0';
}

static bool
succeeded(int result, NvwalError *err)
{
	if (result != 0)
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "%s",
				  last_complaint[0] != '\0' ? last_complaint : rpma.err_2str(result));
	last_complaint[0] = '\0';
	return result == 0;
}

static bool
end_request(NvwalEnd *end, const char *address, const char *port, NvwalError *err)
{
	return succeeded(rpma.conn_req_new(end->peer, address, port, end->config, &end->request), err);
}

/* librpma's destructors accept what was never constructed. */
static void
end_disconnect(NvwalEnd *end)
{
	if (end->conn != NULL)
		rpma.conn_disconnect(end->conn);
	rpma.conn_delete(&end->conn);
	rpma.conn_req_delete(&end->request);
	rpma.mr_remote_delete(&end->remote);
	last_complaint[0] = '\0';
}

/*
 * Version 1.3 asks for a kind of queue pair that many adapters lack.  So make one now, for
 * a request that is never sent, while there is time to choose the other library.
 */
static bool
try_queue_pair(NvwalEnd *end, const char *address, NvwalError *err)
{
	bool made = end_request(end, address, "1", err);

	end_disconnect(end);
	return made;
}

static bool
end_open(const NvwalEndPlan *plan, NvwalEnd **result, NvwalError *err)
{
	NvwalEnd *end = *result = calloc(1, sizeof(NvwalEnd));
	enum rpma_util_ibv_context_type type = plan->side == NVWAL_LINK_SENDER
		? RPMA_UTIL_IBV_CONTEXT_LOCAL
		: RPMA_UTIL_IBV_CONTEXT_REMOTE;

	if (end == NULL)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION, "out of memory");
	if (plan->traffic_class != 0)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION, "it cannot set a traffic class");
	return succeeded(rpma.utils_get_ibv_context(plan->address, type, &end->device), err) &&
		succeeded(rpma.peer_new(end->device, &end->peer), err) &&
		succeeded(rpma.conn_cfg_new(&end->config) ||
					  rpma.conn_cfg_set_sq_size(end->config, NVWAL_SEND_QUEUE_SIZE) ||
					  rpma.conn_cfg_set_rq_size(end->config, plan->receive_slots) ||
					  rpma.conn_cfg_set_cq_size(end->config,
												NVWAL_SEND_QUEUE_SIZE + plan->receive_slots) ||
					  rpma.conn_cfg_set_timeout(end->config, NVWAL_RESOLVE_TIMEOUT_MS),
				  err) &&
		try_queue_pair(end, plan->address, err);
}

static struct ibv_context *
end_device(const NvwalEnd *end)
{
	return end->device;
}

static bool
end_register(NvwalEnd *end, NvwalArea area, void *memory, size_t size, int usage, NvwalError *err)
{
	int flushes = usage & (NVWAL_USE_FLUSH_VISIBLE | NVWAL_USE_FLUSH_DURABLE);

	/*
	 * If the adapter has a request for flushes, version 1.3 allows that in place of reading.
	 * Our flush is a read, and only the release 8e72bef posts the request.  So do without it
	 * where it is refused, as Soft-RoCE does on memory that it does not know to be persistent.
	 */
	if (flushes != 0)
	{
		end->flushes = flushes;
		usage |= RPMA_MR_USAGE_READ_SRC;
		if (rpma.mr_reg(end->peer, memory, size, usage, &end->areas[area]) == 0)
			return true;
		last_complaint[0] = '\0';
		usage &= ~flushes;
	}
	return succeeded(rpma.mr_reg(end->peer, memory, size, usage, &end->areas[area]), err);
}

static void
end_prefetch(NvwalEnd *end, size_t offset, size_t length)
{
	rpma.mr_advise(end->areas[NVWAL_AREA_REGION], offset, length,
				   IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0);
	last_complaint[0] = '\0';
}

static void
end_close(NvwalEnd *end)
{
	for (int area = 0; area < NVWAL_AREAS; area++)
		rpma.mr_dereg(&end->areas[area]);
	rpma.conn_cfg_delete(&end->config);
	rpma.peer_delete(&end->peer);
	free(end);
}

static bool
end_listen(NvwalEnd *end, const char *address, const char *port, int *fd, NvwalError *err)
{
	return succeeded(rpma.ep_listen(end->peer, address, port, &end->listener), err) &&
		succeeded(rpma.ep_get_fd(end->listener, fd), err);
}

static void
end_stop_listening(NvwalEnd *end)
{
	rpma.ep_shutdown(&end->listener);
}

static bool
end_next_request(NvwalEnd *end, NvwalGreeting *greeting, NvwalError *err)
{
	struct rpma_conn_private_data data = {0};

	if (!succeeded(rpma.ep_next_conn_req(end->listener, end->config, &end->request), err))
		return false;
	rpma.conn_req_get_private_data(end->request, &data);
	*greeting = NvwalGreetingIn(data.ptr, data.len);
	return true;
}

static bool
end_connect(NvwalEnd *end, const NvwalGreeting *greeting, int *event_fd, int *cq_fd,
			NvwalError *err)
{
	struct rpma_conn_private_data data = {unconstify(NvwalGreeting *, greeting), sizeof(*greeting)};

	return succeeded(rpma.conn_req_connect(&end->request, &data, &end->conn), err) &&
		succeeded(rpma.conn_get_cq(end->conn, &end->cq) || rpma.cq_get_fd(end->cq, cq_fd) ||
					  rpma.conn_get_event_fd(end->conn, event_fd),
				  err);
}

static bool
end_next_event(NvwalEnd *end, NvwalGreeting *answer, NvwalError *err)
{
	struct rpma_conn_private_data data = {0};
	enum rpma_conn_event event;

	if (!succeeded(rpma.conn_next_event(end->conn, &event), err))
		return false;
	if (event != RPMA_CONN_ESTABLISHED)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION, "%s", rpma.utils_conn_event_2str(event));
	rpma.conn_get_private_data(end->conn, &data);
	*answer = NvwalGreetingIn(data.ptr, data.len);
	return true;
}

static bool
end_local_key(const NvwalEnd *end, NvwalKeyFields *key, NvwalError *err)
{
	const struct rpma_mr_local *region = end->areas[NVWAL_AREA_REGION];
	size_t length = 0;

	if (!succeeded(rpma.mr_get_descriptor_size(region, &length) || length != sizeof(*key) ||
					   rpma.mr_get_descriptor(region, key),
				   err))
		return false;
	key->usage |= end->flushes;
	return true;
}

static bool
end_use_key(NvwalEnd *end, const NvwalKeyFields *key, NvwalError *err)
{
	return succeeded(rpma.mr_remote_from_descriptor(key, sizeof(*key), &end->remote), err);
}

static bool
end_write(NvwalEnd *end, size_t remote_offset, size_t offset, size_t length, NvwalError *err)
{
	return succeeded(rpma.write(end->conn, end->remote, remote_offset,
								end->areas[NVWAL_AREA_REGION], offset, length,
								RPMA_F_COMPLETION_ON_ERROR, NULL),
					 err);
}

/*
 * Not rpma_flush().  On some adapters that is a request of its own, which would have to
 * cover the whole ring, and which a peer on plain verbs does not allow.
 */
static bool
end_flush(NvwalEnd *end, NvwalError *err)
{
	return succeeded(rpma.read(end->conn, end->areas[NVWAL_AREA_SINK], 0, end->remote, 0,
							   NVWAL_FLUSH_SIZE, RPMA_F_COMPLETION_ALWAYS, NULL),
					 err);
}

static bool
end_send(NvwalEnd *end, size_t offset, size_t length, NvwalError *err)
{
	return succeeded(rpma.send(end->conn, end->areas[NVWAL_AREA_MESSAGES], offset, length,
							   RPMA_F_COMPLETION_ALWAYS, NULL),
					 err);
}

static bool
end_receive(NvwalEnd *end, size_t offset, NvwalError *err)
{
	struct rpma_mr_local *messages = end->areas[NVWAL_AREA_MESSAGES];

	return succeeded(
		end->conn != NULL
			? rpma.recv(end->conn, messages, offset, NVWAL_MAX_MESSAGE, NULL)
			: rpma.conn_req_recv(end->request, messages, offset, NVWAL_MAX_MESSAGE, NULL),
		err);
}

static NvwalPoll
end_poll(NvwalEnd *end, struct ibv_wc *completion, NvwalError *err)
{
	int result = rpma.cq_get_wc(end->cq, 1, completion, NULL);

	if (result == RPMA_E_NO_COMPLETION)
		return NVWAL_POLL_NOTHING;
	return succeeded(result, err) ? NVWAL_POLL_GOT : NVWAL_POLL_FAILED;
}

static bool
end_rearm(NvwalEnd *end, NvwalError *err)
{
	int result = rpma.cq_wait(end->cq);

	return result == RPMA_E_NO_COMPLETION || succeeded(result, err);
}

static const NvwalLibraryOps table = {
	.library = NVWAL_LIBRARY_RPMA,
	.open = end_open,
	.device = end_device,
	.register_area = end_register,
	.prefetch = end_prefetch,
	.close = end_close,
	.listen = end_listen,
	.next_request = end_next_request,
	.stop_listening = end_stop_listening,
	.request = end_request,
	.connect = end_connect,
	.disconnect = end_disconnect,
	.next_event = end_next_event,
	.local_key = end_local_key,
	.use_key = end_use_key,
	.write = end_write,
	.flush = end_flush,
	.send = end_send,
	.receive = end_receive,
	.poll = end_poll,
	.rearm = end_rearm,
};

#define FIND(name) &&(rpma.name = (__typeof__(rpma.name)) dlsym(library, "rpma_" #name)) != NULL

const NvwalLibraryOps *
NvwalLoadRpma(NvwalError *err)
{
	void *library = dlopen("librpma.so.0", RTLD_NOW);

	if (!(library != NULL FUNCTIONS(FIND)))
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "%s", dlerror());
		return NULL;
	}
	rpma.log_set_function((rpma_log_function *) (pg_funcptr_t) remember_complaint);
	return &table;
}

#endif /* librpma */
