/*
 * tcp.c
 *	  The transport that is PostgreSQL's own: everything goes by the socket.
 *
 * The peer may be stock PostgreSQL, and either end may lack a ring.  PostgreSQL's
 * loops read the socket themselves, so only what is sent passes through here.
 * The socket keeps order and holds a sender back, so there are no grants.
 */
#ifndef FRONTEND
#include "postgres.h"

#include "libpq/libpq.h"
#include "libpq/protocol.h"
#else
#include "postgres_fe.h"
#endif

#include "core/transport/transport.h"
#include "port/pg_bswap.h"

/* Both messages are a type byte and then 8-byte numbers, in network order. */
static uint64
get_number(const char *message, size_t index)
{
	uint64 number;

	memcpy(&number, message + 1 + index * sizeof(number), sizeof(number));
	return pg_ntoh64(number);
}

NvwalBatch
NvwalParseWAL(const char *message, int length)
{
	XLogRecPtr start = get_number(message, 0);

	return (NvwalBatch){start, start + (length - NVWAL_WAL_HEADER_SIZE), get_number(message, 1),
						get_number(message, 2)};
}

/* "message" has room for NVWAL_REPLY_SIZE bytes. */
void
NvwalFormatReply(const NvwalReply *reply, char *message)
{
	uint64 numbers[] = {pg_hton64(reply->write), pg_hton64(reply->flush), pg_hton64(reply->apply),
						pg_hton64(reply->reply_time)};

	message[0] = NVWAL_REPLY_MESSAGE;
	memcpy(message + 1, numbers, sizeof(numbers));
	message[1 + sizeof(numbers)] = (char) reply->reply_requested;
}

/* A process has one stream at a time, so neither end needs memory of its own. */
static const NvwalReceiverHost *host;

static NvwalReceiver *
receiver_connect(const NvwalReceiverHost *new_host, NvwalError *err)
{
	host = new_host;
	return (NvwalReceiver *) &host;
}

static bool
receiver_reply(NvwalReceiver *receiver, const NvwalReply *reply, NvwalError *err)
{
	char message[NVWAL_REPLY_SIZE];

	NvwalFormatReply(reply, message);
	return host->put(message, sizeof(message), err);
}

const NvwalReceiverOps NvwalTcpReceiverTable = {
	.transport = NVWAL_TRANSPORT_TCP,
	.connect = receiver_connect,
	.reply = receiver_reply,
};

#ifndef FRONTEND

/* The message's header is still in front of the WAL, which saves a copy. */
static bool
sender_send(NvwalSender *sender, const NvwalBatch *batch, const char *wal, NvwalError *err)
{
	pq_putmessage_noblock(PqMsg_CopyData, wal - NVWAL_WAL_HEADER_SIZE,
						  NVWAL_WAL_HEADER_SIZE + (batch->end - batch->start));
	return true;
}

const NvwalSenderOps NvwalTcpSenderTable = {
	.transport = NVWAL_TRANSPORT_TCP,
	.send = sender_send,
};

#endif
