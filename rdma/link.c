/*
 * link.c
 *	  One end of an RDMA connection, on either library.
 *
 * All of a link's descriptors are gathered in one epoll descriptor, so that its
 * user has a single thing to wait for.
 */
#include "c.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "rdma/library.h"

/*
 * A message that finds no buffer posted is resent much later; on iWARP it ends the
 * connection.  The receiver has more than a sender may send unanswered.  Status updates
 * have no such bound: besides the answers, there may be one for each commit that waits
 * for replay.
 */
#define RECEIVER_SLOTS (2 * NVWAL_MAX_UNRECEIVED)
#define SENDER_SLOTS 1024

/* A request's length has 32 bits. */
#define PREFETCH_SIZE (1024 * NVWAL_MB)

typedef uint8 MessageBuffer[NVWAL_MAX_MESSAGE];

struct NvwalLink
{
	NvwalLinkSide side;
	int receive_slots;
	int epoll_fd;
	const NvwalLibraryOps *library;
	NvwalEnd *end;
	size_t locked_memory; /* that the link needs */
	int listener_fd;	  /* -1 unless it is listening */

	/* The connection, which a listening link may have several of in turn */
	int event_fd;
	int cq_fd;
	bool established;
	NvwalGreeting answer;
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
	uint8 sink[NVWAL_FLUSH_SIZE];
};

static const int flush_usages[] = {
	[NVWAL_FLUSH_NONE] = 0,
	[NVWAL_FLUSH_VISIBLE] = NVWAL_USE_FLUSH_VISIBLE,
	[NVWAL_FLUSH_DURABLE] = NVWAL_USE_FLUSH_DURABLE,
};

/*
 * These make libibverbs hide registered memory from children, in pages of 4 kB.  That
 * fails inside the larger pages of a DAX device, and no process that has a ring
 * registered forks.  libibverbs reads them at its first call, which is still to come.
 */
__attribute__((constructor)) static void
ignore_fork_safety(void)
{
	unsetenv("RDMAV_FORK_SAFE");
	unsetenv("IBV_FORK_SAFE");
}

/* Put what has failed before the library's reason. */
static bool
explain(const char *failure, NvwalError *err)
{
	char reason[sizeof(err->message)];

	strlcpy(reason, err->message, sizeof(reason));
	return NvwalFail(err, NVWAL_ERROR_CONNECTION, "%s: %s", failure, reason);
}

/* Make the link's descriptor readable whenever "fd" is. */
bool
NvwalLinkWatch(NvwalLink *link, int fd, NvwalError *err)
{
	struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};

	return epoll_ctl(link->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0 ||
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not watch an RDMA descriptor: %m");
}

/* The libraries' descriptors block by default, and may be readable for no reason. */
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

static void
close_end(NvwalLink *link)
{
	if (link->end == NULL)
		return;
	NvwalLinkDisconnect(link);
	NvwalLinkStopListening(link);
	link->library->close(link->end);
	link->end = NULL;
}

static bool
open_with(NvwalLink *link, const NvwalLibraryOps *library, const NvwalEndPlan *plan,
		  NvwalError *err)
{
	link->library = library;
	if (library != NULL && library->open(plan, &link->end, err))
		return true;
	close_end(link);
	return false;
}

/* Unless one is asked for, librpma is used if it is there and works with this device. */
static bool
open_end(NvwalLink *link, const char *address, NvwalRdmaOptions options, NvwalError *err)
{
	NvwalEndPlan plan = {link->side, address, link->receive_slots, options.traffic_class};
	char failure[NVWAL_ERROR_TEXT];

	if (options.library != NVWAL_LIBRARY_VERBS && open_with(link, NvwalLoadRpma(err), &plan, err))
		return true;
	if (options.library == NVWAL_LIBRARY_RPMA)
	{
		explain("could not use librpma", err);
		return NvwalHint(err, "Choose the RDMA library \"auto\" or \"verbs\".");
	}
	if (open_with(link, &NvwalVerbsTable, &plan, err))
		return true;

	snprintf(failure, sizeof(failure), "could not find an RDMA device that %s \"%s\"",
			 link->side == NVWAL_LINK_SENDER ? "has address" : "reaches", address);
	explain(failure, err);
	return NvwalHint(err,
					 "Check \"rdma link\", and that the sending server's nvwal_rdma_listen is the "
					 "address of one interface on the RDMA network.");
}

/* "address" is the sender's, on either side.  Never call this before a fork. */
NvwalLink *
NvwalLinkOpen(NvwalLinkSide side, const char *address, NvwalRdmaOptions options, NvwalError *err)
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
	link->listener_fd = -1;
	if (open_end(link, address, options, err))
		return link;
	NvwalLinkClose(link);
	return NULL;
}

NvwalRdmaLibrary
NvwalLinkLibrary(const NvwalLink *link)
{
	return link->library->library;
}

const char *
NvwalLinkDevice(const NvwalLink *link)
{
	return ibv_get_device_name(link->library->device(link->end)->device);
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
	const NvwalLibraryOps *library = link->library;
	bool sends = link->side == NVWAL_LINK_SENDER;
	int usage = (sends ? NVWAL_USE_WRITE_SOURCE : NVWAL_USE_WRITE_TARGET) | flush_usages[flush];

	/* The messages and the queues are locked in memory too. */
	link->locked_memory = size + NVWAL_MB;
	if (library->register_area(link->end, NVWAL_AREA_REGION, memory, size, usage, err) &&
		library->register_area(link->end, NVWAL_AREA_MESSAGES, &link->buffers,
							   sizeof(link->buffers), NVWAL_USE_SEND | NVWAL_USE_RECEIVE, err) &&
		(!sends ||
		 library->register_area(link->end, NVWAL_AREA_SINK, link->sink, sizeof(link->sink),
								NVWAL_USE_READ_TARGET, err)))
		return true;

	explain("could not register memory for RDMA", err);
	NvwalHint(err, "Check the kernel's log, and \"max_mr_size\" in \"ibv_devinfo -v\".");
	return blame_memory_limit(link, err);
}

/* Does the device lack on-demand paging? */
bool
NvwalLinkPinsMemory(const NvwalLink *link)
{
	return !NvwalPagesOnDemand(link->library->device(link->end));
}

/* Ask the device to map a region that is paged on demand, lest commits wait for each page. */
void
NvwalLinkPrefetch(NvwalLink *link, size_t size)
{
	for (size_t offset = 0; offset < size; offset += PREFETCH_SIZE)
		link->library->prefetch(link->end, offset, Min(size - offset, PREFETCH_SIZE));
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
	return (link->library->listen(link->end, address, service, &link->listener_fd, err) ||
			explain("could not listen for RDMA", err)) &&
		watch_own(link, link->listener_fd, err);
}

/* Requests must not wake a link that is busy with a connection. */
static void
hear_requests(const NvwalLink *link, bool hear)
{
	struct epoll_event event = {.events = hear ? EPOLLIN : 0, .data.fd = link->listener_fd};

	if (link->listener_fd >= 0)
		epoll_ctl(link->epoll_fd, EPOLL_CTL_MOD, link->listener_fd, &event);
}

void
NvwalLinkStopListening(NvwalLink *link)
{
	link->library->stop_listening(link->end);
	link->listener_fd = -1;
}

/*
 * Take a connection request, if one is waiting.  NvwalLinkConnect() accepts it,
 * and NvwalLinkDisconnect() rejects it.
 */
NvwalPoll
NvwalLinkNextRequest(NvwalLink *link, NvwalGreeting *greeting, NvwalError *err)
{
	if (!is_readable(link, link->listener_fd))
		return NVWAL_POLL_NOTHING;
	if (link->library->next_request(link->end, greeting, err))
		return NVWAL_POLL_GOT;
	explain("could not take an RDMA connection request", err);
	blame_memory_limit(link, err);
	return NVWAL_POLL_FAILED;
}

/* Prepare a connection request, for NvwalLinkConnect() to send. */
bool
NvwalLinkRequest(NvwalLink *link, const char *address, int port, NvwalError *err)
{
	char service[8];

	snprintf(service, sizeof(service), "%d", port);
	if (link->library->request(link->end, address, service, err))
		return true;
	explain("could not find an RDMA route to the sending server", err);
	return blame_memory_limit(link, err);
}

static size_t
buffer_offset(const NvwalLink *link, const uint8 *buffer)
{
	return buffer - (const uint8 *) &link->buffers;
}

static bool
post_receive(NvwalLink *link, const uint8 *buffer, NvwalError *err)
{
	return link->library->receive(link->end, buffer_offset(link, buffer), err) ||
		explain("could not receive over RDMA", err);
}

/* Send or accept the request.  NvwalLinkPollOrArm() then sees the connection through. */
bool
NvwalLinkConnect(NvwalLink *link, const NvwalGreeting *greeting, NvwalError *err)
{
	hear_requests(link, false);
	for (int i = 0; i < link->receive_slots; i++)
	{
		if (!post_receive(link, link->buffers.receive[i], err))
			return false;
	}
	return (link->library->connect(link->end, greeting, &link->event_fd, &link->cq_fd, err) ||
			explain("could not make an RDMA connection", err)) &&
		watch_own(link, link->event_fd, err) && watch_own(link, link->cq_fd, err);
}

/* Has the sender accepted our request?  If so, get its greeting. */
bool
NvwalLinkEstablished(const NvwalLink *link, NvwalGreeting *greeting)
{
	*greeting = link->answer;
	return link->established;
}

/* Destroy the connection.  When this returns, the peer can write nothing more. */
void
NvwalLinkDisconnect(NvwalLink *link)
{
	link->library->disconnect(link->end);
	hear_requests(link, true);
	link->established = link->has_completion = link->failed = false;
	link->requests = (NvwalRequests){0};
	link->flushes_completed = link->received = 0;
}

void
NvwalLinkClose(NvwalLink *link)
{
	close_end(link);
	close(link->epoll_fd);
	free(link);
}

bool
NvwalLinkLocalKey(const NvwalLink *link, NvwalMemoryKey *key, NvwalError *err)
{
	*key = (NvwalMemoryKey){.length = sizeof(NvwalKeyFields)};
	return link->library->local_key(link->end, (NvwalKeyFields *) key->bytes, err) ||
		explain("could not get an RDMA memory key", err);
}

/* Aim writes and flushes at the peer's region, and return that region's size. */
bool
NvwalLinkUseKey(NvwalLink *link, const NvwalMemoryKey *key, NvwalFlushType flush, size_t *size,
				NvwalError *err)
{
	const NvwalKeyFields *fields = (const NvwalKeyFields *) key->bytes;

	if (key->length < sizeof(*fields) || !(fields->usage & NVWAL_USE_WRITE_TARGET))
		return NvwalFail(err, NVWAL_ERROR_CONNECTION, "received an invalid RDMA memory key");

	/* By a key that allows a durable flush, the standby vouches for its platform. */
	if ((fields->usage & flush_usages[flush]) != flush_usages[flush])
		return NvwalFail(err, NVWAL_ERROR_CONNECTION,
						 "standby's RDMA memory key does not allow direct write");
	*size = fields->size;
	return link->library->use_key(link->end, fields, err) ||
		explain("could not use the standby's RDMA memory key", err);
}

/* A message completes only after the writes before it have. */
bool
NvwalLinkCanSend(const NvwalLink *link)
{
	uint64 sends_completed = link->requests.completions - link->flushes_completed;

	return link->requests.sends - sends_completed < NVWAL_LINK_WINDOW;
}

/* Nothing here checks bounds; the caller has. */
bool
NvwalLinkWrite(NvwalLink *link, size_t remote_offset, size_t local_offset, size_t length,
			   NvwalError *err)
{
	link->requests.writes++;
	return link->library->write(link->end, remote_offset, local_offset, length, err) ||
		explain("could not write over RDMA", err);
}

/* All earlier writes are visible or durable once NvwalLinkFlushed() counts this flush. */
bool
NvwalLinkFlush(NvwalLink *link, NvwalError *err)
{
	link->requests.flushes++;
	return link->library->flush(link->end, err) || explain("could not flush over RDMA", err);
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
	return link->library->send(link->end, buffer_offset(link, buffer),
							   NvwalMessageEncode(message, buffer), err) ||
		explain("could not send over RDMA", err);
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
	return post_receive(link, buffer, err);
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
		NvwalPoll result = link->library->poll(link->end, &link->completion, &link->failure);

		link->has_completion = result == NVWAL_POLL_GOT;
		if (result == NVWAL_POLL_FAILED)
			link->failed = !explain("could not poll for RDMA completions", &link->failure);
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
		if (completion->opcode == IBV_WC_RDMA_READ)
			link->flushes_completed++;
	}
	return NVWAL_POLL_NOTHING;
}

/* A peer that has gone may show here and never in a completion. */
static bool
poll_events(NvwalLink *link, NvwalError *err)
{
	if (!is_readable(link, link->event_fd))
		return true;
	link->established = link->library->next_event(link->end, &link->answer, err);
	return link->established || explain("RDMA connection has ended", err);
}

/*
 * Take the completion queue's notification and the connection's event, if any.
 *
 * The queue is armed when it is made, and again whenever a notification is taken.
 * So it is either armed or has one notification waiting, and for as long as that
 * is left there, completions raise no interrupt.
 */
void
NvwalLinkTakeEvents(NvwalLink *link)
{
	if (!link->failed)
		link->failed = !(link->library->rearm(link->end, &link->failure) ||
						 explain("could not wait for RDMA completions", &link->failure)) ||
			!poll_events(link, &link->failure);
}
