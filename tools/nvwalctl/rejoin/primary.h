/*
 * primary.h
 *	  The primary that a server is to follow, as seen over an SQL connection.
 */
#ifndef NVWALCTL_REJOIN_PRIMARY_H
#define NVWALCTL_REJOIN_PRIMARY_H

#include "catalog/pg_control.h"
#include "tools/nvwalctl/connection.h"

typedef struct Primary
{
	PGconn *connection;
	PQconninfoOption *options; /* of --from, as typed */
	const char *name;		   /* for messages: host and port, and never a password */
	ControlFileData control;
	TimeLineID timeline;
	XLogRecPtr end;
	bool full_page_writes;
} Primary;

extern PQconninfoOption *ParseConninfo(const char *text, const char *option);
extern char *ConnectionError(const PGconn *connection);

extern Primary *ConnectToPrimary(const char *conninfo, const char *data_directory,
								 const ControlFileData *own);
extern PGresult *AskPrimary(const Primary *primary, const char *query, const char *parameter);
extern bool PrimaryHasFile(const Primary *primary, const char *path);
extern bool ReadPrimaryFile(const Primary *primary, const char *path, char *buffer, size_t length);
extern char *PrimaryFileText(const Primary *primary, const char *path);

#endif /* NVWALCTL_REJOIN_PRIMARY_H */
