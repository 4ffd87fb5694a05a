/*
 * acknowledge.h
 *	  What the walreceiver's loop calls if its ring is in ordinary memory.
 */
#ifndef NVWAL_ACKNOWLEDGE_H
#define NVWAL_ACKNOWLEDGE_H

#include "core/transport/transport.h"

typedef enum NvwalSenderKind
{
	NVWAL_SENDER_STANDBY, /* no commit waits for us */
	NVWAL_SENDER_MEMORY,  /* a primary with a memory ring */
	NVWAL_SENDER_OTHER,	  /* any other primary */
} NvwalSenderKind;

extern void NvwalStartAcknowledging(NvwalSenderKind kind, bool direct_write);
extern void NvwalFlushLikeSender(XLogRecPtr sender_end);
extern bool NvwalCommitsWaitForDisk(void);
extern NvwalReply NvwalAcknowledge(NvwalReply reply);
extern void NvwalStopAcknowledging(void);

#endif /* NVWAL_ACKNOWLEDGE_H */
