/*
 * report.h
 *	  Printing an NvwalError in a client program.
 */
#ifndef NVWAL_REPORT_H
#define NVWAL_REPORT_H

#include "core/ring/error.h"

extern void NvwalLogError(const NvwalError *err);
pg_noreturn extern void NvwalFatal(const NvwalError *err);

#endif /* NVWAL_REPORT_H */
