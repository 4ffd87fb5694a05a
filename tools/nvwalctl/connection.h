/*
 * connection.h
 *	  Connection strings, and a link to a server on which nothing waits for ever.
 */
#ifndef NVWALCTL_CONNECTION_H
#define NVWALCTL_CONNECTION_H

#include "libpq-fe.h"

typedef struct Link
{
	PGconn *conn;
	const char *label;
	int timeout; /* seconds of silence; 0 is no limit */
} Link;

extern char *OptionValue(const PQconninfoOption *options, const char *keyword);
extern char *ConninfoText(const PQconninfoOption *options, bool with_password);
extern char *ConninfoPair(const char *keyword, const char *value);
extern char *ConninfoOfServer(const PGconn *connection);

extern Link ConnectForReplication(const char *connection_string, int number);
extern bool ConnectForSql(const Link *replication, Link *sql);
extern PGresult *RunCommand(const Link *link, const char *command);
extern char *AskFor(const Link *link, const char *command, int column);
extern int ReceiveCopyData(const Link *link, char **message);
extern PGresult *LastResult(const Link *link);
pg_noreturn extern void LinkFailed(const Link *link);

#endif /* NVWALCTL_CONNECTION_H */
