/*
 * error.c
 *	  Recording a failure for the caller to report.
 */
#include "c.h"

#include "core/ring/error.h"

/* Start a new error.  "%m" stands for errno, as in ereport(). */
bool
NvwalFail(NvwalError *err, NvwalErrorKind kind, const char *fmt, ...)
{
	va_list args;

	err->kind = kind;
	err->errnum = (kind == NVWAL_ERROR_SYSTEM || kind == NVWAL_ERROR_SYNC) ? errno : 0;
	err->detail[0] = '\0';
	err->hint[0] = '\0';
	va_start(args, fmt);
	vsnprintf(err->message, sizeof(err->message), fmt, args);
	va_end(args);
	return false;
}

bool
NvwalDetail(NvwalError *err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(err->detail, sizeof(err->detail), fmt, args);
	va_end(args);
	return false;
}

bool
NvwalHint(NvwalError *err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(err->hint, sizeof(err->hint), fmt, args);
	va_end(args);
	return false;
}
