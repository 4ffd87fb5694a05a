/*
 * link.c
 *	  One end of an RDMA connection, on librpma.
 *
 * All of a link's descriptors are gathered in one epoll descriptor, so that its
 * user has a single thing to wait for.
 */
#include "c.h"

#include <librpma.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "rdma/link.h"

/*
 * A message that finds no buffer posted is resent much later.  The receiver has
 * more than a sender may send unanswered.  Status updates have no such bound:
 * besides the answers, there may be one for each commit that waits for replay.
 */
#define RECEIVER_SLOTS (2 * NVWAL_MAX_UNRECEIVED)
#define SENDER_SLOTS 1024
#define SEND_QUEUE_SIZE (5 * NVWAL_LINK_WINDOW)
#define RESOLVE_TIMEOUT_MS 3000

typedef uint8 MessageBuffer[NVWAL_MAX_MESSAGE];

struct NvwalLink
{
	NvwalLinkSide side;
	int receive_slots;
	int epoll_fd;
	struct ibv_context *device;
	struct rpma_peer *peer;
	struct rpma_conn_cfg *config;
	struct rpma_mr_local *region;
	struct rpma_mr_local *buffers_region;
	size_t locked_memory; /* that the link needs */

	struct rpma_ep *listener;
	int listener_fd;
	struct rpma_conn_req *request;

	/* The connection, which a listening link may have several of in turn */
	struct rpma_conn *conn;
	struct rpma_cq *cq;
	struct rpma_mr_remote *remote;
	int event_fd;
	int cq_fd;
	bool established;
	size_t remote_size;
	enum rpma_flush_type flush_type;
	NvwalRequests requests;
	uint64 flushes_completed;
	uint64 received;

	/* News that NvwalLinkPoll() has yet to pass on, in this order */
	bool has_completion;
	struct ibv_wc completion;
	bool failed;
	NvwalError failure;

	/* Completions come in order, so each array is used round-robin. */
	struct
	{
		MessageBuffer receive[SENDER_SLOTS];
		MessageBuffer send[NVWAL_LINK_WINDOW];
	} buffers;
};

static const int flush_usages[] = {
	[NVWAL_FLUSH_NONE] = 0,
	[NVWAL_FLUSH_VISIBLE] = RPMA_MR_USAGE_FLUSH_TYPE_VISIBILITY,
	[NVWAL_FLUSH_DURABLE] = RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT,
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

/* Check the result of a librpma call that tried to do "what". */
static bool
succeeded(int result, const char *what, NvwalError *err)
{
	if (result != 0)
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not %s: %s", what,
				  last_complaint[0] != '\0' ? last_complaint : rpma_err_2str(result));
	last_complaint[0] = '\0';
	return result == 0;
}

/* Make the link's descriptor readable whenever "fd" is. */
bool
NvwalLinkWatch(NvwalLink *link, int fd, NvwalError *err)
{
	struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};

	return epoll_ctl(link->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0 ||
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not watch an RDMA descriptor: %m");
}

/* librpma's descriptors block by default, and may be readable for no reason. */
static bool
watch_own(NvwalLink *link, int fd, NvwalError *err)
{
	return (pg_set_noblock(fd) ||
			NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not set up an RDMA descriptor: %m")) &&
		NvwalLinkWatch(link, fd, err);
}

static bool
is_readable(const NvwalLink *link, int fd)
{
	struct epoll_event events[4];
	int count = epoll_wait(link->epoll_fd, events, lengthof(events), 0);

	for (int i = 0; i < count; i++)
	{
		if (events[i].data.fd == fd)
			return true;
	}
	return false;
}

static bool
find_device(NvwalLink *link, const char *address, NvwalError *err)
{
	bool local = link->side == NVWAL_LINK_SENDER;
	char what[NVWAL_MAX_MESSAGE];

	snprintf(what, sizeof(what), "find an RDMA device that %s \"%s\"",
			 local ? "has address" : "reaches", address);
	if (succeeded(rpma_utils_get_ibv_context(
					  address, local ? RPMA_UTIL_IBV_CONTEXT_LOCAL : RPMA_UTIL_IBV_CONTEXT_REMOTE,
					  &link->device),
				  what, err) &&
		(link->device != NULL || NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not %s", what)))
		return true;
	return NvwalHint(err,
					 "Check \"rdma link\", and that the sending server's nvwal_rdma_listen is the "
					 "address of one interface on the RDMA network.");
}

static bool
make_config(NvwalLink *link, NvwalError *err)
{
	return succeeded(
		rpma_conn_cfg_new(&link->config) ||
			rpma_conn_cfg_set_sq_size(link->config, SEND_QUEUE_SIZE) ||
			rpma_conn_cfg_set_rq_size(link->config, link->receive_slots) ||
			rpma_conn_cfg_set_cq_size(link->config, SEND_QUEUE_SIZE + link->receive_slots) ||
			rpma_conn_cfg_set_timeout(link->config, RESOLVE_TIMEOUT_MS),
		"configure RDMA", err);
}

/* "address" is the sender's, on either side.  Never call this before a fork. */
NvwalLink *
NvwalLinkOpen(NvwalLinkSide side, const char *address, NvwalError *err)
{
	NvwalLink *link = calloc(1, sizeof(NvwalLink));

	if (link == NULL || (link->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
	{
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not set up RDMA: %m");
		free(link);
		return NULL;
	}
	link->side = side;
	link->receive_slots = side == NVWAL_LINK_SENDER ? SENDER_SLOTS : RECEIVER_SLOTS;
	rpma_log_set_function((rpma_log_function *) (pg_funcptr_t) remember_complaint);

	if (find_device(link, address, err) &&
		succeeded(rpma_peer_new(link->device, &link->peer), "open the RDMA device", err) &&
		make_config(link, err))
		return link;
	NvwalLinkClose(link);
	return NULL;
}

/* After a failure to get memory from the device: say so if the limit is too low. */
static bool
blame_memory_limit(const NvwalLink *link, NvwalError *err)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= link->locked_memory)
		return false;
	NvwalDetail(err, "The locked-memory limit is %zu kB, and about %zu kB are needed.",
				(size_t) limit.rlim_cur / 1024, link->locked_memory / 1024);
	return NvwalHint(err,
					 "Raise \"ulimit -l\", or LimitMEMLOCK under systemd, and restart the server.");
}

/*
 * Register the link's one region, before connecting.  The receiver's can be
 * written.  If it allows a flush it can be read too, since a flush is a read.
 */
bool
NvwalLinkRegister(NvwalLink *link, void *memory, size_t size, NvwalFlushType flush, NvwalError *err)
{
	int usage =
		(link->side == NVWAL_LINK_SENDER ? RPMA_MR_USAGE_WRITE_SRC : RPMA_MR_USAGE_WRITE_DST) |
		flush_usages[flush];

	/* The messages and the queues are locked in memory too. */
	link->locked_memory = size + NVWAL_MB;
	if (succeeded(rpma_mr_reg(link->peer, memory, size, usage, &link->region) ||
					  rpma_mr_reg(link->peer, &link->buffers, sizeof(link->buffers),
								  RPMA_MR_USAGE_SEND | RPMA_MR_USAGE_RECV, &link->buffers_region),
				  "register memory for RDMA", err))
		return true;

	NvwalHint(err, "Check the kernel's log, and \"max_mr_size\" in \"ibv_devinfo -v\".");
	return blame_memory_limit(link, err);
}

/* Does the device lack on-demand paging? */
bool
NvwalLinkPinsMemory(const NvwalLink *link)
{
	int on_demand = 0;

	return rpma_utils_ibv_context_is_odp_capable(link->device, &on_demand) != 0 || !on_demand;
}

int
NvwalLinkFd(const NvwalLink *link)
{
	return link->epoll_fd;
}

bool
NvwalLinkListen(NvwalLink *link, const char *address, int port, NvwalError *err)
{
	char service[8];

	snprintf(service, sizeof(service), "%d", port);
	return succeeded(rpma_ep_listen(link->peer, address, service, &link->listener),
					 "listen for RDMA", err) &&
		succeeded(rpma_ep_get_fd(link->listener, &link->listener_fd), "listen for RDMA", err) &&
		watch_own(link, link->listener_fd, err);
}

/* Requests must not wake a link that is busy with a connection. */
static void
hear_requests(const NvwalLink *link, bool hear)
{
	struct epoll_event event = {.events = hear ? EPOLLIN : 0, .data.fd = link->listener_fd};

	if (link->listener != NULL)
		epoll_ctl(link->epoll_fd, EPOLL_CTL_MOD, link->listener_fd, &event);
}

void
NvwalLinkStopListening(NvwalLink *link)
{
	rpma_ep_shutdown(&link->listener);
}

/* The transport pads private data, so it may be longer than what was sent. */
static void
read_greeting(const struct rpma_conn_private_data *data, NvwalGreeting *greeting)
{
	memset(greeting, 0, sizeof(*greeting));
	if (data->ptr != NULL && data->len >= sizeof(*greeting))
		memcpy(greeting, data->ptr, sizeof(*greeting));
}

/*
 * Take a connection request, if one is waiting.  NvwalLinkConnect() accepts it,
 * and NvwalLinkDisconnect() rejects it.
 */
NvwalPoll
NvwalLinkNextRequest(NvwalLink *link, NvwalGreeting *greeting, NvwalError *err)
{
	struct rpma_conn_private_data data = {0};

	if (!is_readable(link, link->listener_fd))
		return NVWAL_POLL_NOTHING;
	if (!succeeded(rpma_ep_next_conn_req(link->listener, link->config, &link->request),
				   "take an RDMA connection request", err))
	{
		blame_memory_limit(link, err);
		return NVWAL_POLL_FAILED;
	}
	rpma_conn_req_get_private_data(link->request, &data);
	read_greeting(&data, greeting);
	return NVWAL_POLL_GOT;
}

/* Prepare a connection request, for NvwalLinkConnect() to send. */
bool
NvwalLinkRequest(NvwalLink *link, const char *address, int port, NvwalError *err)
{
	char service[8];

	snprintf(service, sizeof(service), "%d", port);
	return succeeded(rpma_conn_req_new(link->peer, address, service, link->config, &link->request),
					 "find an RDMA route to the sending server", err) ||
		blame_memory_limit(link, err);
}

static size_t
buffer_offset(const NvwalLink *link, const uint8 *buffer)
{
	return buffer - (const uint8 *) &link->buffers;
}

/* Send or accept the request.  NvwalLinkPollOrArm() then sees the connection through. */
bool
NvwalLinkConnect(NvwalLink *link, const NvwalGreeting *greeting, NvwalError *err)
{
	struct rpma_conn_private_data data = {unconstify(NvwalGreeting *, greeting), sizeof(*greeting)};
	const char *what = "make an RDMA connection";

	hear_requests(link, false);
	for (int i = 0; i < link->receive_slots; i++)
	{
		if (!succeeded(rpma_conn_req_recv(link->request, link->buffers_region,
										  buffer_offset(link, link->buffers.receive[i]),
										  NVWAL_MAX_MESSAGE, NULL),
					   what, err))
			return false;
	}
	return succeeded(rpma_conn_req_connect(&link->request, &data, &link->conn), what, err) &&
		succeeded(rpma_conn_get_cq(link->conn, &link->cq) ||
					  rpma_cq_get_fd(link->cq, &link->cq_fd) ||
					  rpma_conn_get_event_fd(link->conn, &link->event_fd),
				  what, err) &&
		watch_own(link, link->event_fd, err) && watch_own(link, link->cq_fd, err);
}

/* Has the sender accepted our request?  If so, get its greeting. */
bool
NvwalLinkEstablished(const NvwalLink *link, NvwalGreeting *greeting)
{
	struct rpma_conn_private_data data = {0};

	if (!link->established)
		return false;
	rpma_conn_get_private_data(link->conn, &data);
	read_greeting(&data, greeting);
	return true;
}

/* Destroy the connection.  When this returns, the peer can write nothing more. */
void
NvwalLinkDisconnect(NvwalLink *link)
{
	if (link->conn != NULL)
		rpma_conn_disconnect(link->conn);
	rpma_conn_delete(&link->conn);
	rpma_conn_req_delete(&link->request);
	rpma_mr_remote_delete(&link->remote);
	hear_requests(link, true);
	link->established = link->has_completion = link->failed = false;
	link->requests = (NvwalRequests){0};
	link->flushes_completed = link->received = 0;
	last_complaint[0] = '\0';
}

/* librpma's destructors accept what was never constructed. */
void
NvwalLinkClose(NvwalLink *link)
{
	NvwalLinkDisconnect(link);
	NvwalLinkStopListening(link);
	rpma_mr_dereg(&link->region);
	rpma_mr_dereg(&link->buffers_region);
	rpma_conn_cfg_delete(&link->config);
	rpma_peer_delete(&link->peer);
	close(link->epoll_fd);
	free(link);
}

bool
NvwalLinkLocalKey(const NvwalLink *link, NvwalMemoryKey *key, NvwalError *err)
{
	size_t length = 0;

	memset(key, 0, sizeof(*key));
	if (!succeeded(rpma_mr_get_descriptor_size(link->region, &length) || length > NVWAL_MAX_KEY ||
					   rpma_mr_get_descriptor(link->region, key->bytes),
				   "get an RDMA memory key", err))
		return false;
	key->length = length;
	return true;
}

/* By a key that allows a durable flush, the standby vouches for its platform. */
static bool
allow_flushes(NvwalLink *link, NvwalFlushType flush, NvwalError *err)
{
	struct rpma_peer_cfg *peer = NULL;
	int types = 0;
	bool allowed;

	rpma_mr_remote_get_flush_type(link->remote, &types);
	if (!(types & flush_usages[flush]))
		return NvwalFail(err, NVWAL_ERROR_CONNECTION,
						 "standby's RDMA memory key does not allow direct write");
	link->flush_type =
		flush == NVWAL_FLUSH_DURABLE ? RPMA_FLUSH_TYPE_PERSISTENT : RPMA_FLUSH_TYPE_VISIBILITY;
	if (flush != NVWAL_FLUSH_DURABLE)
		return true;
	allowed =
		succeeded(rpma_peer_cfg_new(&peer) || rpma_peer_cfg_set_direct_write_to_pmem(peer, true) ||
					  rpma_conn_apply_remote_peer_cfg(link->conn, peer),
				  "set up direct write", err);
	rpma_peer_cfg_delete(&peer);
	return allowed;
}

/* Aim writes and flushes at the peer's region, and return that region's size. */
bool
NvwalLinkUseKey(NvwalLink *link, const NvwalMemoryKey *key, NvwalFlushType flush, size_t *size,
				NvwalError *err)
{
	if (!succeeded(rpma_mr_remote_from_descriptor(key->bytes, key->length, &link->remote) ||
					   rpma_mr_remote_get_size(link->remote, &link->remote_size),
				   "use the standby's RDMA memory key", err))
		return false;
	*size = link->remote_size;
	return flush == NVWAL_FLUSH_NONE || allow_flushes(link, flush, err);
}

/* A message completes only after the writes before it have. */
bool
NvwalLinkCanSend(const NvwalLink *link)
{
	uint64 sends_completed = link->requests.completions - link->flushes_completed;

	return link->requests.sends - sends_completed < NVWAL_LINK_WINDOW;
}

/* librpma checks no bounds; the caller has. */
bool
NvwalLinkWrite(NvwalLink *link, size_t remote_offset, size_t local_offset, size_t length,
			   NvwalError *err)
{
	link->requests.writes++;
	return succeeded(rpma_write(link->conn, link->remote, remote_offset, link->region, local_offset,
								length, RPMA_F_COMPLETION_ON_ERROR, NULL),
					 "write over RDMA", err);
}

/* All earlier writes are visible or durable once NvwalLinkFlushed() counts this flush. */
bool
NvwalLinkFlush(NvwalLink *link, NvwalError *err)
{
	link->requests.flushes++;
	return succeeded(rpma_flush(link->conn, link->remote, 0, link->remote_size, link->flush_type,
								RPMA_F_COMPLETION_ALWAYS, &link->flushes_completed),
					 "flush over RDMA", err);
}

/* How many flushes NvwalLinkPoll() has seen complete.  They do so in order. */
uint64
NvwalLinkFlushed(const NvwalLink *link)
{
	return link->flushes_completed;
}

/* The peer gets the message only after all earlier writes have been placed. */
bool
NvwalLinkSend(NvwalLink *link, const NvwalMessage *message, NvwalError *err)
{
	uint8 *buffer;

	Assert(NvwalLinkCanSend(link));
	buffer = link->buffers.send[link->requests.sends++ % NVWAL_LINK_WINDOW];
	return succeeded(rpma_send(link->conn, link->buffers_region, buffer_offset(link, buffer),
							   NvwalMessageEncode(message, buffer), RPMA_F_COMPLETION_ALWAYS, NULL),
					 "send over RDMA", err);
}

NvwalRequests
NvwalLinkRequests(const NvwalLink *link)
{
	return link->requests;
}

static bool
take_message(NvwalLink *link, size_t length, NvwalMessageType expected, NvwalMessage *message,
			 NvwalError *err)
{
	uint8 *buffer = link->buffers.receive[link->received++ % link->receive_slots];

	if (!NvwalMessageDecode(buffer, length, message, err))
		return false;
	if (message->type != expected)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION,
						 "received an RDMA message of type \"%c\", but expected \"%c\"",
						 message->type, expected);
	return succeeded(rpma_recv(link->conn, link->buffers_region, buffer_offset(link, buffer),
							   NVWAL_MAX_MESSAGE, NULL),
					 "receive over RDMA", err);
}

/*
 * Has NvwalLinkPoll() anything to do?  The completion queue is in our memory, so
 * this takes no system call.  To look at a completion is to remove it, so it is kept.
 */
bool
NvwalLinkHasNews(NvwalLink *link)
{
	if (!link->has_completion)
	{
		int result = rpma_cq_get_wc(link->cq, 1, &link->completion, NULL);

		link->has_completion = result == 0;
		if (result != RPMA_E_NO_COMPLETION &&
			!succeeded(result, "poll for RDMA completions", &link->failure))
			link->failed = true;
	}
	return link->has_completion || link->failed;
}

/* Work through the completions, up to the first message, which must be of the expected type. */
NvwalPoll
NvwalLinkPoll(NvwalLink *link, NvwalMessageType expected, NvwalMessage *message, NvwalError *err)
{
	const struct ibv_wc *completion = &link->completion;

	while (NvwalLinkHasNews(link))
	{
		if (!link->has_completion)
		{
			*err = link->failure;
			return NVWAL_POLL_FAILED;
		}
		link->has_completion = false;
		if (completion->status != IBV_WC_SUCCESS)
		{
			NvwalFail(err, NVWAL_ERROR_CONNECTION, "RDMA connection has failed: %s",
					  ibv_wc_status_str(completion->status));
			return NVWAL_POLL_FAILED;
		}
		if (completion->opcode == IBV_WC_RECV)
			return take_message(link, completion->byte_len, expected, message, err)
				? NVWAL_POLL_GOT
				: NVWAL_POLL_FAILED;
		link->requests.completions++;
		if (completion->wr_id == (uintptr_t) &link->flushes_completed)
			link->flushes_completed++;
	}
	return NVWAL_POLL_NOTHING;
}

/* A peer that has gone may show here and never in a completion. */
static bool
poll_events(NvwalLink *link, NvwalError *err)
{
	enum rpma_conn_event event;

	if (!is_readable(link, link->event_fd))
		return true;
	if (!succeeded(rpma_conn_next_event(link->conn, &event), "watch the RDMA connection", err))
		return false;
	link->established = event == RPMA_CONN_ESTABLISHED;
	return link->established ||
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "RDMA connection has ended: %s",
				  rpma_utils_conn_event_2str(event));
}

/*
 * Take the completion queue's notification and the connection's event, if any.
 *
 * librpma arms the queue when it makes it, and again whenever a notification is
 * taken.  So the queue is either armed or has one notification waiting, and for as
 * long as that is left there, completions raise no interrupt.
 */
void
NvwalLinkTakeEvents(NvwalLink *link)
{
	int result = rpma_cq_wait(link->cq);

	if (!link->failed)
		link->failed = (result != RPMA_E_NO_COMPLETION &&
						!succeeded(result, "wait for RDMA completions", &link->failure)) ||
			!poll_events(link, &link->failure);
}
