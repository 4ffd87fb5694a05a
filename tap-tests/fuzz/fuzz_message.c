/*
 * fuzz_message.c
 *	  Whatever decodes as an RDMA message encodes to the same length again.
 */
#include "postgres_fe.h"

#include "rdma/protocol.h"
#include "tap-tests/fuzz/fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	uint8 wire[NVWAL_MAX_MESSAGE];
	NvwalMessage message;
	NvwalError err;

	/* The last byte may be a flag, where anything but 0 is true. */
	if (NvwalMessageDecode(data, size, &message, &err))
		REQUIRE(NvwalMessageEncode(&message, wire) == size && memcmp(wire, data, size - 1) == 0);
	return 0;
}
