/*
 * check.h
 *	  The findings of nvwalctl check.
 */
#ifndef NVWALCTL_CHECK_H
#define NVWALCTL_CHECK_H

#include "core/ring/medium.h"

typedef enum Severity
{
	FINDING_OK,
	FINDING_UNKNOWN, /* the platform does not say */
	FINDING_WARNING, /* a ring works there, but less well than it might */
	FINDING_PROBLEM,
} Severity;

extern void Finding(const char *name, Severity severity, const char *remedy, const char *fmt, ...)
	pg_attribute_printf(4, 5);

/* check_rdma.c */
extern void CheckRdma(const NvwalMedium *medium, uint64 capacity, bool required);

#endif /* NVWALCTL_CHECK_H */
