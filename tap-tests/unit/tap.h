/*
 * tap.h
 *	  Test Anything Protocol output for the unit tests.
 */
#ifndef NVWAL_TAP_H
#define NVWAL_TAP_H

#include "core/ring/error.h"

extern bool ok(bool passed, const char *fmt, ...) pg_attribute_printf(2, 3);
extern bool is(uint64 got, uint64 expected, const char *name);
extern void must(bool succeeded, const NvwalError *err);
extern int done_testing(void);

#endif /* NVWAL_TAP_H */
