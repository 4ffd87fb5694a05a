/*
 * signals.c
 *	  The signals by which a user stops a program.
 */
#include "postgres_fe.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "core/frontend/signals.h"

/* A signal that we were started to ignore, as by nohup, stays ignored. */
void
NvwalCatchInterrupts(void (*handler)(int))
{
	static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP};
	struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};

	sigfillset(&action.sa_mask);
	for (size_t i = 0; i < lengthof(interrupts); i++)
	{
		struct sigaction old;

		if (sigaction(interrupts[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaction(interrupts[i], &action, NULL);
	}

	/* Whatever reads our messages may be interrupted too, before we clean up. */
	pqsignal(SIGPIPE, SIG_IGN);
}

/* End as if the signal had not been caught, so that a calling script stops too. */
void
NvwalDieOf(int signal_number)
{
	pqsignal(signal_number, SIG_DFL);
	raise(signal_number);
}

/* Have this new child process get a signal when its parent is gone. */
void
NvwalDieWithParent(pid_t parent, int signal_number)
{
	(void) prctl(PR_SET_PDEATHSIG, signal_number);
	if (getppid() != parent)
		_exit(1);
}
