/*
 * waldump.h
 *	  Running pg_waldump, and passing on what it prints.
 */
#ifndef NVWALCTL_WALDUMP_H
#define NVWALCTL_WALDUMP_H

#include "core/ring/ring.h"

extern bool RunWaldump(const char *argv0, const char *directory, TimeLineID timeline,
					   XLogRecPtr start, XLogRecPtr end, char **options, NvwalError *err);

#endif /* NVWALCTL_WALDUMP_H */
