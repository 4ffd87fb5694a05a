/*
 * socket.h
 *	  Where libpq looks for a server when it is told of no host.
 *
 * Our default is /tmp, where any user can run a server.  Debian's clusters
 * listen in a directory of their own, and once one runs on nvwal, its dblink,
 * foreign servers and subscriptions connect through our libpq.  So that looks
 * in both.  All of it is here, since libpq links nothing of ours.
 */
#ifndef NVWAL_SOCKET_H
#define NVWAL_SOCKET_H

#include <sys/stat.h>
#include <unistd.h>

#define NVWAL_DEBIAN_SOCKET_DIR "/var/run/postgresql"

static inline bool
NvwalStatSocket(const char *directory, const char *port, struct stat *st)
{
	char path[MAXPGPATH];

	snprintf(path, sizeof(path), "%s/.s.PGSQL.%ld", directory,
			 port != NULL && port[0] != '\0' ? strtol(port, NULL, 10) : DEF_PGPORT);
	return lstat(path, st) == 0;
}

/*
 * If both have a socket for the port, the one in /tmp counts only if it is the
 * caller's own.  Otherwise any user could draw off the connections that are
 * meant for Debian's cluster.
 */
static inline const char *
NvwalSocketDirectory(const char *port)
{
	struct stat st;

	if (!NvwalStatSocket(NVWAL_DEBIAN_SOCKET_DIR, port, &st) ||
		(NvwalStatSocket(DEFAULT_PGSOCKET_DIR, port, &st) && st.st_uid == geteuid()))
		return DEFAULT_PGSOCKET_DIR;
	return NVWAL_DEBIAN_SOCKET_DIR;
}

#endif
