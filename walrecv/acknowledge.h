/*
 * acknowledge.h
 *	  What the walreceiver's loop calls if its ring is in ordinary memory.
 */
#ifndef NVWAL_ACKNOWLEDGE_H
#define NVWAL_ACKNOWLEDGE_H

#include "core/transport/transport.h"

extern void NvwalStartAcknowledging(bool to_primary, bool direct_write);
extern void NvwalFlushLikeSender(XLogRecPtr flushed);
extern NvwalReply NvwalAcknowledge(NvwalReply reply);
extern void NvwalStopAcknowledging(void);

#endif /* NVWAL_ACKNOWLEDGE_H */
