/*
 * fuzz.h
 *	  libFuzzer's entry point, which each fuzz target defines, and reading its input.
 */
#ifndef NVWAL_FUZZ_H
#define NVWAL_FUZZ_H

extern int LLVMFuzzerTestOneInput(const uint8 *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void) 0 : abort())

/* Fill as much of a field as the input has left. */
static inline void
take(const uint8 **data, size_t *size, void *field, size_t length)
{
	length = Min(length, *size);
	memcpy(field, *data, length);
	*data += length;
	*size -= length;
}

/* A position near "base", or any other: a byte says how long the distance is. */
static inline uint64
take_position(const uint8 **data, size_t *size, uint64 base)
{
	uint8 form = 0;
	uint64 distance = 0;

	take(data, size, &form, 1);
	take(data, size, &distance, Min(form & 0x0f, sizeof(distance)));
	return (form & 0x80) ? base - distance : base + distance;
}

#endif /* NVWAL_FUZZ_H */
