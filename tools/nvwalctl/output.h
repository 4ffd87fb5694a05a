/*
 * output.h
 *	  What a command prints, for a person or as JSON.
 *
 * A command states its findings once, as named fields and as sentences, and the
 * style picks what is shown.  Within a list, a field's name is NULL.
 */
#ifndef NVWALCTL_OUTPUT_H
#define NVWALCTL_OUTPUT_H

#include "access/xlogdefs.h"
#include "core/ring/error.h"

typedef enum OutputStyle
{
	OUTPUT_SENTENCES, /* and no fields */
	OUTPUT_FIELDS,	  /* a line for each, and the sentences */
	OUTPUT_JSON,	  /* one object, with the sentences under "messages" */
} OutputStyle;

extern void OutputBegin(OutputStyle style, int failure_status);
extern int OutputEnd(int exit_status);

extern void OutputText(const char *name, const char *value); /* NULL is null */
extern void OutputNumber(const char *name, uint64 value);
extern void OutputBool(const char *name, bool value);
extern void OutputLsn(const char *name, XLogRecPtr value); /* invalid is null */
extern void OutputError(const char *name, const NvwalError *err);
extern void OutputObject(const char *name);
extern void OutputList(const char *name);
extern void OutputClose(void); /* the innermost object or list */

extern void Say(const char *fmt, ...) pg_attribute_printf(1, 2);
extern int OutputFailure(const NvwalError *err); /* for a program that is exiting already */
pg_noreturn extern void Fail(const NvwalError *err);

#endif /* NVWALCTL_OUTPUT_H */
