/*
 * link.h
 *	  A connection to a source, on which nothing waits for ever.
 */
#ifndef REFILL_LINK_H
#define REFILL_LINK_H

#include "libpq-fe.h"

typedef struct Link
{
	PGconn *conn;
	const char *label;
	int timeout; /* seconds of silence; 0 is no limit */
} Link;

extern char *OptionValue(const PQconninfoOption *options, const char *keyword);
extern Link ConnectForReplication(const char *connection_string, int number);
extern bool ConnectForSql(const Link *replication, Link *sql);
extern PGresult *RunCommand(const Link *link, const char *command);
extern char *AskFor(const Link *link, const char *command, int column);
extern int ReceiveCopyData(const Link *link, char **message);
extern PGresult *LastResult(const Link *link);
pg_noreturn extern void LinkFailed(const Link *link);

#endif /* REFILL_LINK_H */
