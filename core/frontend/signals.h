/*
 * signals.h
 *	  The signals by which a user stops a program.
 */
#ifndef NVWAL_SIGNALS_H
#define NVWAL_SIGNALS_H

#include <signal.h>

extern void NvwalCatchInterrupts(void (*handler)(int));
extern void NvwalDieOf(int signal_number);
extern void NvwalDieWithParent(pid_t parent, int signal_number);

#endif /* NVWAL_SIGNALS_H */
