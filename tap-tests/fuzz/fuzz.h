/*
 * fuzz.h
 *	  libFuzzer's entry point, which each fuzz target defines.
 */
#ifndef NVWAL_FUZZ_H
#define NVWAL_FUZZ_H

extern int LLVMFuzzerTestOneInput(const uint8 *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void) 0 : abort())

#endif /* NVWAL_FUZZ_H */
