/*
 * stream.h
 *	  A standby's stream over RDMA, with the real sender at its other end.
 */
#ifndef POWERCUT_STREAM_H
#define POWERCUT_STREAM_H

#include "rdma/link.h"

/* The sender and the receiver allocate from here, so that a copy is a snapshot. */
#define HEAP_SIZE ((NVWAL_LINK_WINDOW + 1) * NVWAL_RDMA_MAX_BATCH)

typedef struct Stream
{
	NvwalSender *sender; /* NULL if there is no stream */
	NvwalReceiver *receiver;
	XLogRecPtr replayed; /* before this stream, which repeats some of it */
	XLogRecPtr sent;
	XLogRecPtr acknowledged; /* as the sender sees it */

	/* What the primary is sending */
	XLogRecPtr available;
	size_t batch_size;

	size_t allocated;
	char heap[HEAP_SIZE] pg_attribute_aligned(MAXIMUM_ALIGNOF);
} Stream;

extern Stream stream;

extern void ConnectStream(bool direct_write);
extern void BeginStream(void);
extern void EndStream(void);
extern void StreamDies(void);
extern void StreamWAL(size_t length);

/* These do nothing without a stream. */
extern void Burst(void);
extern void Stall(void);

#endif /* POWERCUT_STREAM_H */
