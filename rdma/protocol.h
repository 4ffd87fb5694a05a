/*
 * protocol.h
 *	  The messages that cross an RDMA connection, and the proofs of the secret.
 *
 * A message is a version byte, a type byte, and then its fields in the order of
 * the struct, with numbers as 8 bytes in network order.
 */
#ifndef NVWAL_RDMA_PROTOCOL_H
#define NVWAL_RDMA_PROTOCOL_H

#include "rdma/api.h"

/* Messages and proofs are the same in all versions of the protocol. */
#define NVWAL_MESSAGE_VERSION 1

#define NVWAL_MAX_MESSAGE 128
#define NVWAL_MAX_KEY 64
#define NVWAL_NONCE_SIZE 16
#define NVWAL_PROOF_SIZE 32

/* Messages that the sender may have sent beyond those reported as received */
#define NVWAL_MAX_UNRECEIVED 16

/* How long either end gives the set-up */
#define NVWAL_SETUP_TIMEOUT_MS 10000

/* The private data of the connection request, and of its acceptance */
typedef struct NvwalGreeting
{
	uint8 nonce[NVWAL_NONCE_SIZE];
	uint8 proof[NVWAL_PROOF_SIZE];
} NvwalGreeting;

/* What a sender needs in order to write into a remote region; see NvwalKeyFields */
typedef struct NvwalMemoryKey
{
	uint8 length;
	uint8 bytes[NVWAL_MAX_KEY];
} NvwalMemoryKey;

typedef enum NvwalMessageType
{
	NVWAL_MESSAGE_KEY = 'K',	/* receiver, once: where to write */
	NVWAL_MESSAGE_BATCH = 'B',	/* sender: what it has written */
	NVWAL_MESSAGE_STATUS = 'S', /* receiver: acknowledgement and grant */
} NvwalMessageType;

typedef struct NvwalMessage
{
	NvwalMessageType type;
	union
	{
		struct
		{
			uint8 proof[NVWAL_PROOF_SIZE];
			NvwalMemoryKey memory;
		} key;
		NvwalBatch batch;
		struct
		{
			XLogRecPtr grant; /* WAL below this may be written */
			uint64 notices;	  /* messages B received so far */
			NvwalReply reply;
		} status;
	};
} NvwalMessage;

extern size_t NvwalMessageEncode(const NvwalMessage *message, uint8 *buffer);
extern bool NvwalMessageDecode(const uint8 *buffer, size_t length, NvwalMessage *message,
							   NvwalError *err);

/* What both ends know during the set-up.  A part not yet known is zero. */
typedef struct NvwalHandshake
{
	uint8 secret[NVWAL_RDMA_SECRET_SIZE];
	uint8 receiver_nonce[NVWAL_NONCE_SIZE];
	uint8 sender_nonce[NVWAL_NONCE_SIZE];
	NvwalMemoryKey memory;
} NvwalHandshake;

typedef enum NvwalProofStep
{
	NVWAL_PROOF_REQUEST = 1,
	NVWAL_PROOF_ACCEPT,
	NVWAL_PROOF_KEY,
} NvwalProofStep;

extern bool NvwalRandom(void *buffer, size_t length, NvwalError *err);
extern bool NvwalProve(const NvwalHandshake *handshake, NvwalProofStep step, uint8 *proof,
					   NvwalError *err);
extern bool NvwalVerify(const NvwalHandshake *handshake, NvwalProofStep step, const uint8 *proof,
						NvwalError *err);

#endif /* NVWAL_RDMA_PROTOCOL_H */
