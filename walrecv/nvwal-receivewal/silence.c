/*
 * silence.c
 *	  Noticing a server that has died without closing the connection.
 *
 * With the system's defaults that takes from a quarter of an hour to over two
 * hours, during which a new primary at the same address has no synchronous
 * replica.  The kernel keeps the time, so that libpq's blocking calls end too.
 */
#include "postgres_fe.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "common/logging.h"
#include "walrecv/nvwal-receivewal/silence.h"

#define PROBE_SECONDS 10
#define TIMEOUT_MS 60000 /* as wal_receiver_timeout's default */

/* What the user gave for a connection parameter, by any means; or NULL. */
static const char *
given(const PQconninfoOption *options, const char *keyword)
{
	while (options->keyword != NULL && strcmp(options->keyword, keyword) != 0)
		options++;
	return options->val;
}

static void
set_default(PGconn *server, const PQconninfoOption *options, const char *keyword, int option,
			int value)
{
	if (given(options, keyword) == NULL &&
		setsockopt(PQsocket(server), IPPROTO_TCP, option, &value, sizeof(value)) != 0)
		pg_log_warning("could not set %s: %m", keyword);
}

void
LimitSilence(PGconn *server)
{
	PQconninfoOption *options = PQconninfo(server);
	const char *keepalives;

	if (options == NULL)
		pg_fatal("out of memory");
	keepalives = given(options, "keepalives");

	/* A Unix socket has no address, and its peer cannot vanish unnoticed. */
	if (PQhostaddr(server)[0] != '\0' && (keepalives == NULL || atoi(keepalives) != 0))
	{
		set_default(server, options, "keepalives_idle", TCP_KEEPIDLE, PROBE_SECONDS);
		set_default(server, options, "keepalives_interval", TCP_KEEPINTVL, PROBE_SECONDS);
		set_default(server, options, "tcp_user_timeout", TCP_USER_TIMEOUT, TIMEOUT_MS);
	}
	PQconninfoFree(options);
}
