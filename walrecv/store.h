/*
 * store.h
 *	  The walreceiver's storage in the ring; see also core/server/hooks.h.
 */
#ifndef NVWAL_STORE_H
#define NVWAL_STORE_H

extern void NvwalReceiverMakeRoom(void);
extern void NvwalReceiverPublish(void);
extern void NvwalReceiverEndTimeline(void);

#endif /* NVWAL_STORE_H */
