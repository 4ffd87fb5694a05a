/*
 * test_protocol.c
 *	  The RDMA messages as they are on the wire, and the proofs of the secret.
 */
#include "postgres_fe.h"

#include "rdma/protocol.h"
#include "tap-tests/unit/tap.h"

static NvwalError err;

/* Released peers speak these very bytes. */
static void
test_wire(const char *name, const NvwalMessage *message, const char *expected, size_t length)
{
	uint8 wire[NVWAL_MAX_MESSAGE] = {0};
	uint8 again[NVWAL_MAX_MESSAGE];
	NvwalMessage decoded;
	int accepted = 0;

	ok(NvwalMessageEncode(message, wire) == length && memcmp(wire, expected, length) == 0,
	   "%s has the bytes of version 1", name);
	ok(NvwalMessageDecode(wire, length, &decoded, &err) &&
		   NvwalMessageEncode(&decoded, again) == length && memcmp(wire, again, length) == 0,
	   "%s decodes to what was encoded", name);

	for (size_t i = 0; i <= NVWAL_MAX_MESSAGE; i++)
		accepted += NvwalMessageDecode(wire, i, &decoded, &err);
	is(accepted, 1, "at no other length");
	wire[0]++;
	ok(!NvwalMessageDecode(wire, length, &decoded, &err), "and in no other version");
}

static void
test_messages(void)
{
	NvwalMessage batch = {.type = NVWAL_MESSAGE_BATCH, .batch = {1, 2, 3, 0x0405}};
	NvwalMessage status = {.type = NVWAL_MESSAGE_STATUS, .status = {1, 2, {3, 4, 5, 6, true}}};
	NvwalMessage key = {.type = NVWAL_MESSAGE_KEY, .key = {{7}, {2, {8, 9}}}};
	const char key_wire[99] = {1, 'K', 7, [34] = 2, 8, 9};
	uint8 wire[NVWAL_MAX_MESSAGE];

#define SMALL(byte) "\0\0\0\0\0\0\0" byte
	test_wire("a batch", &batch, "\1B" SMALL("\1") SMALL("\2") SMALL("\3") "\0\0\0\0\0\0\4\5", 34);
	test_wire("a status", &status,
			  "\1S" SMALL("\1") SMALL("\2") SMALL("\3") SMALL("\4") SMALL("\5") SMALL("\6") "\1",
			  51);
	test_wire("a key", &key, key_wire, sizeof(key_wire));

	key.key.memory.length = NVWAL_MAX_KEY + 1;
	ok(!NvwalMessageDecode(wire, NvwalMessageEncode(&key, wire), &key, &err),
	   "a key longer than its field is refused");
	ok(!NvwalMessageDecode((const uint8 *) "\1?", 2, &key, &err), "an unknown type is refused");
}

/* Released peers ask for a method in these very words. */
static void
test_method(NvwalRdmaMethod method, const char *options, int version)
{
	ok(strcmp(NvwalRdmaMethods[method].options, options) == 0 &&
		   NvwalRdmaMethods[method].since_version == version,
	   "\"" NVWAL_RDMA_ACCEPT_COMMAND "%s\" came with version %d", options, version);
}

static void
test_proofs(void)
{
	NvwalHandshake handshake;
	uint8 *bytes = (uint8 *) &handshake;
	uint8 proof[NVWAL_PROOF_SIZE];
	int accepted = 0;

	must(NvwalRandom(&handshake, sizeof(handshake), &err) &&
			 NvwalProve(&handshake, NVWAL_PROOF_ACCEPT, proof, &err),
		 &err);
	ok(NvwalVerify(&handshake, NVWAL_PROOF_ACCEPT, proof, &err), "a proof verifies");
	ok(!NvwalVerify(&handshake, NVWAL_PROOF_KEY, proof, &err), "but not for another step");

	for (size_t i = 0; i < sizeof(handshake); i++)
	{
		bytes[i] ^= 1;
		accepted += NvwalVerify(&handshake, NVWAL_PROOF_ACCEPT, proof, &err);
		bytes[i] ^= 1;
	}
	is(accepted, 0, "nor with any byte of the secret, the nonces or the key changed");
}

int
main(void)
{
	test_messages();
	test_method(NVWAL_RDMA_STANDBY_PERSISTS, "", 1);
	test_method(NVWAL_RDMA_DIRECT_WRITE, " direct_write", 2);
	test_method(NVWAL_RDMA_DIRECT_WRITE_TO_MEMORY, " direct_write memory", 3);
	test_proofs();
	return done_testing();
}
