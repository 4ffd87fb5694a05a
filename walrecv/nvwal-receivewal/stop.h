/*
 * stop.h
 *	  How the program ends.
 */
#ifndef NVWAL_RECEIVEWAL_STOP_H
#define NVWAL_RECEIVEWAL_STOP_H

#include "core/ring/error.h"

#define EXIT_UNDRAINED 2

extern void CatchStopSignals(void);
extern void SetFolderNeedsRing(bool needs);
extern void SetSocketToCut(pgsocket server_socket);
extern void RequestStop(void);
extern bool StopRequested(void);
pg_noreturn extern void FailToDrain(const NvwalError *err);

#endif /* NVWAL_RECEIVEWAL_STOP_H */
