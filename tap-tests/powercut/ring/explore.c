/*
 * explore.c
 *	  Crashes the ring code, and both ends of an RDMA stream, at every persistence
 *	  step and in random histories.
 *
 * Usage: explore [SEED [PLAN]]
 *
 * A crash state is what one kill or power cut leaves at one step.  Each is
 * followed by a recovery, which must succeed and satisfy the model.
 */
#include "postgres.h"

#include <limits.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "tap-tests/mock/fabric.h"
#include "tap-tests/powercut/ring/machine.h"
#include "tap-tests/powercut/ring/model.h"
#include "tap-tests/powercut/ring/server.h"
#include "tap-tests/powercut/ring/stream.h"
#include "tap-tests/unit/tap.h"

#define CUTS_PER_STEP 12
#define HISTORY_LENGTH 50
#define PROMISED_STATES 100000

/* A seed for crash() that stands for kill -9 */
#define KILL PG_UINT64_MAX

typedef struct Event
{
	const char *name;
	Action action;
} Event;

/* clang-format off */
#define EVENT(action) {#action, action}
/* clang-format on */

static const Event script[] = {
	EVENT(Start),	   EVENT(Commit), EVENT(Drain),			 EVENT(Fill),	EVENT(Fill),
	EVENT(Checkpoint), EVENT(Fill),	  EVENT(Reconnect),		 EVENT(Commit), EVENT(ShutDown),
	EVENT(Grow),	   EVENT(Fill),	  EVENT(FollowTimeline), EVENT(Fill),	EVENT(Checkpoint),
	EVENT(ShutDown),   EVENT(Shrink), EVENT(Promote),		 EVENT(Commit), EVENT(ShutDown),
	EVENT(Discard),	   EVENT(Start),
};

/* Random histories draw from these; an event that is listed twice is twice as likely. */
static const Event when_down[] = {
	EVENT(Start), EVENT(Start), EVENT(Start), EVENT(Grow), EVENT(Shrink), EVENT(Discard),
};
static const Event when_up[] = {
	EVENT(Commit),	  EVENT(Commit),	EVENT(Commit),	 EVENT(Commit),			EVENT(Fill),
	EVENT(Fill),	  EVENT(Fill),		EVENT(Drain),	 EVENT(Drain),			EVENT(Checkpoint),
	EVENT(Reconnect), EVENT(Reconnect), EVENT(ShutDown), EVENT(FollowTimeline), EVENT(Promote),
};

/* Every way of ending a stream meets WAL that only the records tell of. */
static const Event rdma_script[] = {
	EVENT(Start),	   EVENT(Burst),	EVENT(Fill),   EVENT(Checkpoint),	  EVENT(Stall),
	EVENT(Reconnect),  EVENT(Fill),		EVENT(Burst),  EVENT(ShutDown),		  EVENT(Grow),
	EVENT(Stall),	   EVENT(Commit),	EVENT(Burst),  EVENT(FollowTimeline), EVENT(Burst),
	EVENT(Checkpoint), EVENT(ShutDown), EVENT(Shrink), EVENT(Stall),		  EVENT(Promote),
	EVENT(Commit),
};
static const Event rdma_when_up[] = {
	EVENT(Commit),	  EVENT(Commit),	   EVENT(Burst),	EVENT(Burst),		   EVENT(Burst),
	EVENT(Burst),	  EVENT(Burst),		   EVENT(Stall),	EVENT(Stall),		   EVENT(Stall),
	EVENT(Fill),	  EVENT(Fill),		   EVENT(Drain),	EVENT(Checkpoint),	   EVENT(Reconnect),
	EVENT(Reconnect), EVENT(SwitchMethod), EVENT(ShutDown), EVENT(FollowTimeline), EVENT(Promote),
};

typedef struct Events
{
	const Event *list;
	size_t count;
} Events;

typedef struct Plan
{
	const char *name;
	Role first_role;
	Role last_role;
	Events script;
	Events when_up;
	int histories;
	int steps_per_event; /* a random history crashes within this many */
	int recovery_steps;	 /* the script crashes each recovery at this many */
} Plan;

static const Plan plans[] = {
	{
		.name = "ring",
		.first_role = DIRECT_PRIMARY,
		.last_role = TCP_STANDBY,
		.script = {script, lengthof(script)},
		.when_up = {when_up, lengthof(when_up)},
		.histories = 750,
		.steps_per_event = 16,
		.recovery_steps = INT_MAX,
	},
	/* Once a recovery has collected the records and begun to drain, it is like any other. */
	{
		.name = "rdma",
		.first_role = PERSISTING_STANDBY,
		.last_role = DIRECT_WRITE_STANDBY,
		.script = {rdma_script, lengthof(rdma_script)},
		.when_up = {rdma_when_up, lengthof(rdma_when_up)},
		.histories = 500,
		.steps_per_event = 100,
		.recovery_steps = 16,
	},
};

typedef struct Snapshot
{
	Machine machine;
	Model model;
	Server server;
	Stream stream;
	Fabric fabric;
} Snapshot;

static const Plan *plan;
static uint64 seed;
static pg_prng_state dice;
static uint64 states;

/* Where we are, for the report of a failure */
static char setting[64];
static struct
{
	const char *event;
	int step;
	bool killed;
} crashes[2];

static void
report_position(void)
{
	fprintf(stderr, "# %s, crash state " UINT64_FORMAT "\n", setting, states);
	for (int i = 0; i < lengthof(crashes) && crashes[i].event != NULL; i++)
		fprintf(stderr, "# after a %s at step %d of %s\n", crashes[i].killed ? "kill" : "power cut",
				crashes[i].step, crashes[i].event);
	fprintf(stderr, "# to repeat: make check-powercut-ring SEED=" UINT64_FORMAT "\n", seed);
}

void
Violation(const char *fmt, ...)
{
	char message[2 * NVWAL_ERROR_TEXT];
	va_list args;

	va_start(args, fmt);
	vsnprintf(message, sizeof(message), fmt, args);
	va_end(args);
	ok(false, "%s", message);
	fprintf(stderr, "# %s\n", message);
	report_position();
	exit(done_testing());
}

/* An assertion in the ring code has failed, or worse. */
static void
report_signal(int signo)
{
	Violation("%s", strsignal(signo));
}

static void
save(Snapshot *snapshot)
{
	CopyMachine(&snapshot->machine, &machine);
	snapshot->model = model;
	snapshot->server = server;
	snapshot->stream.sender = stream.sender;
	if (stream.sender == NULL)
		return;
	snapshot->stream = stream;
	snapshot->fabric = fabric;
}

static void
restore(const Snapshot *snapshot)
{
	CopyMachine(&machine, &snapshot->machine);
	model = snapshot->model;
	server = snapshot->server;
	stream.sender = snapshot->stream.sender;
	if (stream.sender == NULL)
		return;
	stream = snapshot->stream;
	fabric = snapshot->fabric;
}

/* "depth" is 1 for a crash during the recovery from another. */
static void
crash(int depth, const char *event, int step, uint64 luck_seed)
{
	Luck luck = LuckFromSeed(luck_seed);

	memset(&crashes[depth], 0, sizeof(crashes) - depth * sizeof(crashes[0]));
	crashes[depth].event = event;
	crashes[depth].step = step;
	crashes[depth].killed = luck_seed == KILL;
	states++;

	ServerDies();
	if (luck_seed == KILL)
		KillProcesses();
	else
		CutPower(&luck);
}

/* Cut the power at each step of the start that follows a crash, and after it. */
static void
explore_recovery(void)
{
	static Snapshot crashed;
	bool finished = false;

	save(&crashed);
	for (int step = 1; !finished && step <= plan->recovery_steps; step++)
	{
		restore(&crashed);
		finished = RunUntil(Start, step);
		crash(1, "the next Start", step, pg_prng_uint32(&dice));
		RunUntil(Recover, 0);
	}
}

/* Crash at every step of an event, and after it.  Then let it happen. */
static void
explore_event(const Event *event)
{
	static Snapshot before;
	static Snapshot stopped;
	bool finished = false;

	save(&before);
	for (int step = 1; !finished; step++)
	{
		uint64 luck = pg_prng_uint32(&dice);

		restore(&before);
		finished = RunUntil(event->action, step);
		save(&stopped);
		for (int i = 1; i <= CUTS_PER_STEP; i++)
		{
			crash(0, event->name, step, luck + i);
			RunUntil(Recover, 0);
			restore(&stopped);
		}
		crash(0, event->name, step, luck);
		explore_recovery();

		restore(&stopped);
		crash(0, event->name, step, KILL);
		explore_recovery();
	}
	restore(&stopped);
	crashes[0].event = NULL;
}

static void
begin_history(NvwalMediumKind medium, Role role)
{
	static const char *const roles[] = {"direct primary", "staged primary", "standby",
										"standby that persists", "standby with direct write"};
	NvwalMedium named = {.kind = medium};

	snprintf(setting, sizeof(setting), "%s on %s", roles[role], NvwalMediumName(&named));
	crashes[0].event = NULL;
	ResetMachine(medium);
	ResetModel();
	ResetServer(role, pg_prng_uint64(&dice));
}

static void
run_script(NvwalMediumKind medium, Role role)
{
	begin_history(medium, role);
	for (size_t i = 0; i < plan->script.count; i++)
		explore_event(&plan->script.list[i]);
}

static int
roll(size_t sides)
{
	return (int) pg_prng_uint64_range(&dice, 0, sides - 1);
}

static const Event *
random_event(void)
{
	static const Event checkpoint = EVENT(Checkpoint);

	if (!server.running)
		return &when_down[roll(lengthof(when_down))];

	/* The machine has room for few segments. */
	if (model.acknowledged - model.checkpoint > 3 * SEGMENT_SIZE && roll(4) > 0)
		return &checkpoint;
	return &plan->when_up.list[roll(plan->when_up.count)];
}

/* Here the damage of one crash can meet that of many before it. */
static void
run_random_history(NvwalMediumKind medium, Role role)
{
	begin_history(medium, role);
	for (int i = 0; i < HISTORY_LENGTH; i++)
	{
		const Event *event = random_event();
		int step = roll(3) > 0 && server.running
			? 0
			: 1 + roll(server.running ? plan->steps_per_event : 120);

		if (!RunUntil(event->action, step) || roll(8) == 0)
			crash(0, event->name, step, roll(3) == 0 ? KILL : pg_prng_uint32(&dice));
	}
	crash(0, "the end", 0, pg_prng_uint32(&dice));
	RunUntil(Recover, 0);
}

static void
run_random_histories(NvwalMediumKind medium, Role role)
{
	for (int i = 0; i < plan->histories; i++)
		run_random_history(medium, role);
}

static void
in_every_setting(void (*run)(NvwalMediumKind, Role), const char *what)
{
	static const NvwalMediumKind media[] = {NVWAL_MEDIUM_FSDAX, NVWAL_MEDIUM_FILE,
											NVWAL_MEDIUM_DEVDAX};
	uint64 first = states;

	for (Role role = plan->first_role; role <= plan->last_role; role++)
	{
		for (size_t i = 0; i < lengthof(media); i++)
		{
			uint64 before = states;

			/* RDMA cannot write to an ordinary file. */
			if (role >= PERSISTING_STANDBY && media[i] == NVWAL_MEDIUM_FILE)
				continue;
			run(media[i], role);
			ok(states > before, "%s, %s: " UINT64_FORMAT " crash states", setting, what,
			   states - before);
		}
	}
	fprintf(stderr, "# %s: " UINT64_FORMAT " crash states %s\n", plan->name, states - first, what);
}

int
main(int argc, char **argv)
{
	seed = argc > 1 ? strtoull(argv[1], NULL, 10) : time(NULL) % 1000000;
	pqsignal(SIGABRT, report_signal);
	pqsignal(SIGSEGV, report_signal);

	for (plan = plans; plan < plans + lengthof(plans); plan++)
	{
		if (argc > 2 && strcmp(argv[2], plan->name) != 0)
			continue;
		pg_prng_seed(&dice, seed);
		in_every_setting(run_random_histories, "in random histories");
		in_every_setting(run_script, "at every step");
	}
	ok(states >= PROMISED_STATES, "at least %d crash states", PROMISED_STATES);
	fprintf(stderr, "# " UINT64_FORMAT " crash states in all, SEED=" UINT64_FORMAT "\n", states,
			seed);
	return done_testing();
}
