/*
 * library.h
 *	  What link.c asks of librpma (rpma.c), or of plain verbs (verbs.c).
 *
 * Both post the same work requests and make the same memory keys, so a peer cannot
 * tell which of them is at the other end.
 */
#ifndef NVWAL_RDMA_LIBRARY_H
#define NVWAL_RDMA_LIBRARY_H

#include <infiniband/verbs.h>

#include "rdma/link.h"

/* A flush is a read of this many bytes, which an adapter answers only after earlier writes. */
#define NVWAL_FLUSH_SIZE 8
#define NVWAL_SEND_QUEUE_SIZE (5 * NVWAL_LINK_WINDOW)
#define NVWAL_RESOLVE_TIMEOUT_MS 3000

/* An end's three registrations */
typedef enum NvwalArea
{
	NVWAL_AREA_REGION, /* the source of writes, or their target */
	NVWAL_AREA_MESSAGES,
	NVWAL_AREA_SINK, /* where flushes put what they read */
	NVWAL_AREAS
} NvwalArea;

/* What an area is for.  These bits are on the wire, in a key. */
#define NVWAL_USE_READ_TARGET 0x02
#define NVWAL_USE_WRITE_SOURCE 0x04
#define NVWAL_USE_WRITE_TARGET 0x08
#define NVWAL_USE_FLUSH_VISIBLE 0x10
#define NVWAL_USE_FLUSH_DURABLE 0x20
#define NVWAL_USE_SEND 0x40
#define NVWAL_USE_RECEIVE 0x80

/* The bytes of an NvwalMemoryKey.  Numbers are little-endian, as on all CPUs that we run on. */
typedef struct pg_attribute_packed() NvwalKeyFields
{
	uint64 address;
	uint64 size;
	uint32 rkey;
	uint8 usage;
}
NvwalKeyFields;

typedef struct NvwalEndPlan
{
	NvwalLinkSide side;
	const char *address; /* the sender's, on either side */
	int receive_slots;
	int traffic_class;
} NvwalEndPlan;

/* Each library defines this for itself. */
typedef struct NvwalEnd NvwalEnd;

/*
 * On failure, err->message has only the library's reason; link.c says what was being
 * done.  Whatever a failed call leaves behind, disconnect(), stop_listening() and close()
 * remove, in that order.  Descriptors close with the object that they belong to.
 */
typedef struct NvwalLibraryOps
{
	NvwalRdmaLibrary library;

	/* May set *end even if it fails. */
	bool (*open)(const NvwalEndPlan *plan, NvwalEnd **end, NvwalError *err);
	struct ibv_context *(*device)(const NvwalEnd *end);
	bool (*register_area)(NvwalEnd *end, NvwalArea area, void *memory, size_t size, int usage,
						  NvwalError *err);
	void (*prefetch)(NvwalEnd *end, size_t offset, size_t length); /* of a region that is paged */
	void (*close)(NvwalEnd *end);

	/* A connection begins with next_request() or request(), and can then post receives. */
	bool (*listen)(NvwalEnd *end, const char *address, const char *port, int *fd, NvwalError *err);
	bool (*next_request)(NvwalEnd *end, NvwalGreeting *greeting, NvwalError *err);
	void (*stop_listening)(NvwalEnd *end);
	bool (*request)(NvwalEnd *end, const char *address, const char *port, NvwalError *err);
	bool (*connect)(NvwalEnd *end, const NvwalGreeting *greeting, int *event_fd, int *cq_fd,
					NvwalError *err);
	void (*disconnect)(NvwalEnd *end);

	/* Take a waiting event.  Any but "established" is a failure. */
	bool (*next_event)(NvwalEnd *end, NvwalGreeting *answer, NvwalError *err);

	bool (*local_key)(const NvwalEnd *end, NvwalKeyFields *key, NvwalError *err);
	bool (*use_key)(NvwalEnd *end, const NvwalKeyFields *key, NvwalError *err);

	/* A write raises a completion only if it fails.  Messages lie at an offset in their area. */
	bool (*write)(NvwalEnd *end, size_t remote_offset, size_t offset, size_t length,
				  NvwalError *err);
	bool (*flush)(NvwalEnd *end, NvwalError *err);
	bool (*send)(NvwalEnd *end, size_t offset, size_t length, NvwalError *err);
	bool (*receive)(NvwalEnd *end, size_t offset, NvwalError *err);
	NvwalPoll (*poll)(NvwalEnd *end, struct ibv_wc *completion, NvwalError *err);

	/* Take the completion queue's notification, if there is one, and then ask for another. */
	bool (*rearm)(NvwalEnd *end, NvwalError *err);
} NvwalLibraryOps;

extern const NvwalLibraryOps NvwalVerbsTable;
extern const NvwalLibraryOps *NvwalLoadRpma(NvwalError *err);
extern bool NvwalPagesOnDemand(struct ibv_context *device);

/* The transport pads private data, so it may be longer than what was sent. */
static inline NvwalGreeting
NvwalGreetingIn(const void *data, size_t length)
{
	NvwalGreeting greeting = {0};

	if (data != NULL && length >= sizeof(greeting))
		memcpy(&greeting, data, sizeof(greeting));
	return greeting;
}

#endif /* NVWAL_RDMA_LIBRARY_H */
