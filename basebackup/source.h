/*
 * source.h
 *	  Questions for the server that a backup is taken from.
 *
 * They are all replication commands, so the REPLICATION attribute is enough.
 */
#ifndef NVWAL_SOURCE_H
#define NVWAL_SOURCE_H

#include "libpq-fe.h"

extern bool NvwalResultIs(const PGresult *result, const char *sqlstate);
extern char *NvwalSourceSetting(PGconn *source, const char *name);
extern uint64 NvwalSourceSystemIdentifier(PGconn *source);
extern void NvwalCheckSource(PGconn *source);
extern int NvwalSourceRingSize(PGconn *source);
extern bool NvwalSourceStatusHas(PGconn *source, const char *text);

#endif /* NVWAL_SOURCE_H */
