/*
 * silence.h
 *	  Noticing a server that has died without closing the connection.
 */
#ifndef NVWAL_RECEIVEWAL_SILENCE_H
#define NVWAL_RECEIVEWAL_SILENCE_H

#include "libpq-fe.h"

extern void LimitSilence(PGconn *server);

#endif /* NVWAL_RECEIVEWAL_SILENCE_H */
