/*
 * schedule.c
 *	  Stopping an action at a persistence step, or letting another process in.
 */
#include "postgres.h"

#include <setjmp.h>

#include "tap-tests/powercut/ring/machine.h"

static jmp_buf stopped;
static int steps_to_stop;

static struct
{
	int steps;
	Process process;
	Action action; /* NULL if nobody is waiting */
} waiting;

/*
 * Stop an action just before its step'th persistence step, or never if that is
 * 0.  Returns false if it was stopped.
 */
bool
RunUntil(Action action, int step)
{
	steps_to_stop = step;
	waiting.action = NULL;
	machine.process = POSTMASTER;
	if (setjmp(stopped) != 0)
		return false;
	action();
	steps_to_stop = 0;
	return true;
}

static void
switch_to(Process process, Action action)
{
	Process before = machine.process;

	machine.process = process;
	action();
	machine.process = before;
}

static void
let_in(void)
{
	Action action = waiting.action;

	waiting.action = NULL;
	if (action != NULL)
		switch_to(waiting.process, action);
}

void
RunAs(Process process, Action action)
{
	switch_to(process, action);
	let_in();
}

/* Run an action in the middle of the next RunAs(), or at the latest after it. */
void
Preempt(int steps, Process process, Action action)
{
	waiting.steps = steps;
	waiting.process = process;
	waiting.action = action;
}

/* Called before anything that changes a file or makes something durable. */
void
PersistenceStep(void)
{
	if (waiting.action != NULL && --waiting.steps == 0)
		let_in();
	if (steps_to_stop > 0 && --steps_to_stop == 0)
		longjmp(stopped, 1);
}
