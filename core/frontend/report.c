/*
 * report.c
 *	  Printing an NvwalError in a client program.
 */
#include "postgres_fe.h"

#include "common/logging.h"
#include "core/frontend/report.h"

void
NvwalLogError(const NvwalError *err)
{
	pg_log_error("%s", err->message);
	if (err->detail[0] != '\0')
		pg_log_error_detail("%s", err->detail);
	if (err->hint[0] != '\0')
		pg_log_error_hint("%s", err->hint);
}

void
NvwalFatal(const NvwalError *err)
{
	NvwalLogError(err);
	exit(1);
}
