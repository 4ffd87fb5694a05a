/*
 * protocol.c
 *	  Encoding and decoding messages, and proving the secret.
 */
#include "c.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "port/pg_bswap.h"
#include "rdma/protocol.h"

/*
 * One description of the layout serves both directions: a cursor copies each
 * field to the wire or from it.
 */
typedef struct Cursor
{
	uint8 *wire;
	size_t offset;
	bool encoding;
} Cursor;

static void
bytes(Cursor *cursor, void *field, size_t size)
{
	uint8 *wire = cursor->wire + cursor->offset;

	Assert(cursor->offset + size <= NVWAL_MAX_MESSAGE);
	memcpy(cursor->encoding ? wire : field, cursor->encoding ? field : wire, size);
	cursor->offset += size;
}

static void
number(Cursor *cursor, uint64 *field)
{
	uint64 swapped = pg_hton64(*field);

	bytes(cursor, &swapped, sizeof(swapped));
	*field = pg_ntoh64(swapped);
}

static void
flag(Cursor *cursor, bool *field)
{
	uint8 byte = *field;

	bytes(cursor, &byte, 1);
	*field = byte != 0;
}

/* Returns false for an unknown type. */
static bool
fields(Cursor *cursor, NvwalMessage *message)
{
	switch (message->type)
	{
		case NVWAL_MESSAGE_KEY:
			bytes(cursor, message->key.proof, NVWAL_PROOF_SIZE);
			bytes(cursor, &message->key.memory, sizeof(NvwalMemoryKey));
			return message->key.memory.length <= NVWAL_MAX_KEY;
		case NVWAL_MESSAGE_BATCH:
			number(cursor, &message->batch.start);
			number(cursor, &message->batch.end);
			number(cursor, &message->batch.sender_end);
			number(cursor, &message->batch.send_time);
			return true;
		case NVWAL_MESSAGE_STATUS:
			number(cursor, &message->status.grant);
			number(cursor, &message->status.notices);
			number(cursor, &message->status.reply.write);
			number(cursor, &message->status.reply.flush);
			number(cursor, &message->status.reply.apply);
			number(cursor, &message->status.reply.reply_time);
			flag(cursor, &message->status.reply.reply_requested);
			return true;
	}
	return false;
}

/* "buffer" has room for NVWAL_MAX_MESSAGE bytes.  Returns how many are used. */
size_t
NvwalMessageEncode(const NvwalMessage *message, uint8 *buffer)
{
	Cursor cursor = {.wire = buffer, .offset = 2, .encoding = true};
	NvwalMessage copy = *message;

	buffer[0] = NVWAL_MESSAGE_VERSION;
	buffer[1] = message->type;
	fields(&cursor, &copy);
	return cursor.offset;
}

/* This checks the form of a message; whoever acts on it checks the values. */
bool
NvwalMessageDecode(const uint8 *buffer, size_t length, NvwalMessage *message, NvwalError *err)
{
	uint8 padded[NVWAL_MAX_MESSAGE] = {0};
	Cursor cursor = {.wire = padded, .offset = 2};

	memcpy(padded, buffer, Min(length, sizeof(padded)));
	memset(message, 0, sizeof(*message));
	message->type = padded[1];
	if (padded[0] == NVWAL_MESSAGE_VERSION && fields(&cursor, message) && cursor.offset == length)
		return true;

	NvwalFail(err, NVWAL_ERROR_CONNECTION, "received an invalid RDMA message");
	return NvwalDetail(err, "It has version %d, type %d and length %zu.", padded[0], padded[1],
					   length);
}

bool
NvwalRandom(void *buffer, size_t length, NvwalError *err)
{
	return pg_strong_random(buffer, length) ||
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not generate random bytes");
}

/* HMAC-SHA-256, under the secret, of the version, the step and all that is known. */
bool
NvwalProve(const NvwalHandshake *handshake, NvwalProofStep step, uint8 *proof, NvwalError *err)
{
	NvwalHandshake copy = *handshake;
	uint8 text[NVWAL_MAX_MESSAGE] = {NVWAL_MESSAGE_VERSION, step};
	Cursor cursor = {.wire = text, .offset = 2, .encoding = true};

	explicit_bzero(copy.secret, sizeof(copy.secret));
	bytes(&cursor, copy.receiver_nonce, NVWAL_NONCE_SIZE);
	bytes(&cursor, copy.sender_nonce, NVWAL_NONCE_SIZE);
	bytes(&cursor, &copy.memory, sizeof(NvwalMemoryKey));
	return HMAC(EVP_sha256(), handshake->secret, NVWAL_RDMA_SECRET_SIZE, text, cursor.offset, proof,
				NULL) != NULL ||
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not compute an HMAC");
}

bool
NvwalVerify(const NvwalHandshake *handshake, NvwalProofStep step, const uint8 *proof,
			NvwalError *err)
{
	uint8 expected[NVWAL_PROOF_SIZE];

	return NvwalProve(handshake, step, expected, err) &&
		(CRYPTO_memcmp(expected, proof, NVWAL_PROOF_SIZE) == 0 ||
		 NvwalFail(err, NVWAL_ERROR_CONNECTION, "RDMA peer does not know the secret"));
}
