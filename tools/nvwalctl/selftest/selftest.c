/*
 * selftest.c
 *	  nvwalctl selftest: choosing the tests, and the verdict.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "common/hashfn.h"
#include "core/frontend/options.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/selftest/selftest.h"

/* The twin begins with its ledger. */
static Ledger
meet_twin(Streams *streams, const Arguments *arguments)
{
	Ledger ledger;
	NvwalError err;
	Note note;

	streams->options = arguments->rdma_options;
	streams->wire =
		ConnectWire(arguments->peer, arguments->port, ReadSecret(arguments->secret_file));
	if (!Get(&streams->wire, &note, sizeof(note), &err) ||
		!Get(&streams->wire, &ledger, sizeof(ledger), &err))
		Fail(&err);
	ledger.path[sizeof(ledger.path) - 1] = '\0';

	streams->seed = murmurhash64(Nanoseconds()) | 1;
	return ledger;
}

/* The twin exits.  If it has gone already, no result depends on that. */
static void
dismiss_twin(const Streams *streams)
{
	NvwalError ignored;

	Put(&streams->wire, (Note){.type = NOTE_DONE}, NULL, 0, &ignored);
}

static bool
test_medium(Streams *streams, const char *path, const Arguments *arguments)
{
	const NvwalRing *whole = TakeMedium(path, arguments);
	bool passed = true;
	int disk;

	if (arguments->power_cut)
		AwaitPowerCut(streams, whole, arguments->rdma);
	if (whole->medium.created)
		unlink(path);
	disk = OpenDisk(arguments->disk);

	OutputText("medium", NvwalMediumName(&whole->medium));
	Say("Testing \"%s\" (medium: %s).", path, NvwalMediumName(&whole->medium));
	if (arguments->peer != NULL)
	{
		passed = MeasureRoundTrips(streams, whole, arguments->rdma);
		dismiss_twin(streams);
	}
	MeasureFlushes(whole, disk, arguments->disk);
	Say("Only --power-cut shows whether commits survive.");
	return passed;
}

int
RunSelftest(const Arguments *arguments)
{
	static Streams streams;
	Ledger ledger = {0};
	const char *path;
	bool passed;

	if (arguments->listen != NULL)
		return RunTwin(arguments);
	path = NvwalResolvePath(arguments->ring_path, ".");
	OutputText("path", path);
	if (arguments->peer != NULL)
		ledger = meet_twin(&streams, arguments);

	/* Whatever was asked for, nothing may overwrite the evidence of a power cut. */
	if (ledger.seed != 0)
	{
		CutResult result = JudgePowerCut(&ledger, path);

		passed = result == CUT_SURVIVED;
		if (result != CUT_LOST)
			dismiss_twin(&streams);
	}
	else
		passed = test_medium(&streams, path, arguments);

	OutputBool("passed", passed);
	Say("The test has %s.", passed ? "passed" : "NOT passed");
	return passed ? NVWALCTL_OK : NVWALCTL_FAILED;
}
