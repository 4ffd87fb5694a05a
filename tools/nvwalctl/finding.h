/*
 * finding.h
 *	  The findings of nvwalctl check and nvwalctl preflight.
 */
#ifndef NVWALCTL_FINDING_H
#define NVWALCTL_FINDING_H

typedef enum Severity
{
	FINDING_OK,
	FINDING_UNKNOWN, /* the platform does not say */
	FINDING_WARNING, /* it works, but less well than it might */
	FINDING_SKIPPED, /* it could not be looked at, and may hide a problem */
	FINDING_PROBLEM,
} Severity;

extern void BeginFindings(bool print); /* OutputClose() ends them */
extern void Finding(const char *name, Severity severity, const char *remedy, const char *fmt, ...)
	pg_attribute_printf(4, 5);
extern int CountFindings(Severity severity);
extern bool HasFinding(const char *name);

#endif /* NVWALCTL_FINDING_H */
