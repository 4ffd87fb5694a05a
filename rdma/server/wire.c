/*
 * wire.c
 *	  Translating between PostgreSQL's streaming messages and RDMA's.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "rdma/server/wire.h"

static StringInfoData
after_type_byte(const char *message, int length)
{
	StringInfoData fields;

	initReadOnlyStringInfo(&fields, unconstify(char *, message) + 1, length - 1);
	return fields;
}

NvwalRdmaBatch
NvwalParseWAL(const char *message, int length)
{
	StringInfoData fields = after_type_byte(message, length);
	NvwalRdmaBatch batch;

	batch.start = pq_getmsgint64(&fields);
	batch.end = batch.start + (length - NVWAL_WAL_HEADER_SIZE);
	batch.sender_end = pq_getmsgint64(&fields);
	batch.send_time = pq_getmsgint64(&fields);
	return batch;
}

/* A batch is in the ring already, so it becomes no WAL at all, at its end. */
void
NvwalFormatEmptyWAL(const NvwalRdmaBatch *batch, StringInfo message)
{
	resetStringInfo(message);
	pq_sendbyte(message, NVWAL_WAL_MESSAGE);
	pq_sendint64(message, batch->end);
	pq_sendint64(message, batch->sender_end);
	pq_sendint64(message, batch->send_time);
}

NvwalRdmaReply
NvwalParseReply(const char *message, int length)
{
	StringInfoData fields = after_type_byte(message, length);
	NvwalRdmaReply reply;

	reply.write = pq_getmsgint64(&fields);
	reply.flush = pq_getmsgint64(&fields);
	reply.apply = pq_getmsgint64(&fields);
	reply.reply_time = pq_getmsgint64(&fields);
	reply.reply_requested = pq_getmsgbyte(&fields) != 0;
	return reply;
}

void
NvwalFormatReply(const NvwalRdmaReply *reply, StringInfo message)
{
	resetStringInfo(message);
	pq_sendbyte(message, NVWAL_REPLY_MESSAGE);
	pq_sendint64(message, reply->write);
	pq_sendint64(message, reply->flush);
	pq_sendint64(message, reply->apply);
	pq_sendint64(message, reply->reply_time);
	pq_sendbyte(message, reply->reply_requested);
}
