/*
 * cut.c
 *	  Does what was acknowledged survive a power cut?
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "common/logging.h"
#include "core/ring/files.h"
#include "core/ring/health.h"
#include "core/ring/persist.h"
#include "core/ring/records.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/selftest/selftest.h"
#include "tools/nvwalctl/steps.h"

/* What is older than this may have been overwritten by the commit that was in flight. */
#define KEPT (LANE_CAPACITY - NVWAL_RDMA_MAX_BATCH)

/* The name of a run that has ended by itself */
#define STOPPED(seed) (~(seed))

static void
identify_boot(Ledger *ledger)
{
	NvwalError err;

	if (NvwalReadFile("/proc/sys/kernel/random/boot_id", ledger->boot, sizeof(ledger->boot), 0,
					  &err) < 0)
		Fail(&err);
}

/* Acknowledge commits for as long as there is power. */
void
AwaitPowerCut(Streams *streams, const NvwalRing *whole, bool need_rdma)
{
	Ledger ledger = {.created = whole->medium.created,
					 .shutdowns = NvwalCountShutdowns(&whole->medium)};
	NvwalError err;
	Note note;
	Attempt attempt;

	identify_boot(&ledger);
	strlcpy(ledger.path, whole->medium.path, sizeof(ledger.path));
	streams->tcp = EmptyLane(&streams->lanes[0], whole, WAY_TCP, streams->seed);
	attempt = ConnectRdma(streams, whole, WAY_DIRECT_WRITE, &err);
	if (attempt == ATTEMPT_FAILED || (attempt == ATTEMPT_IMPOSSIBLE && need_rdma))
	{
		if (ledger.created)
			unlink(ledger.path);
		Fail(&err);
	}
	ledger.direct_write = attempt == ATTEMPT_WORKED;
	if (!ledger.direct_write)
		pg_log_warning("direct write will not be tested: %s", err.message);

	/*
	 * A walreceiver flushes what direct write brings, a moment later.  That would hide all
	 * but the smallest loss, so this lane is made one in which nothing is flushed.
	 */
	streams->lanes[1].ring.medium.kind = NVWAL_MEDIUM_MEMORY;

	pg_log_info("writing commits; wait for the word to cut the power");
	if (Put(&streams->wire, (Note){.type = NOTE_CUT, .value = streams->seed}, &ledger,
			sizeof(ledger), &err) &&
		Receive(streams, &note, &err))
	{
		pg_log_info(
			"cut this machine's power now, at the plug; a shutdown or reset proves nothing");
		pg_log_info_hint("When it is back, run this same command again, before any server.");
		if (Receive(streams, &note, &err))
			OutOfTurn(&err);
	}

	/* What lies idle here for a while would survive, so a later cut must not count. */
	EmptyLane(&streams->lanes[0], whole, WAY_TCP, STOPPED(streams->seed));
	NvwalDetail(&err, "The test has stopped, so do not cut the power.");
	NvwalHint(&err, "Start the twin afresh, and run this again.");
	Fail(&err);
}

/* Returns whether the lane has all that was acknowledged, as a starting server would find it. */
static bool
judge_lane(const NvwalRing *whole, const Ledger *ledger, Way way, const char *name)
{
	XLogRecPtr acknowledged = ledger->acknowledged[way != WAY_TCP];
	XLogRecPtr start = acknowledged - Min(acknowledged, KEPT);
	uint64 lost = acknowledged - start;

	if (whole != NULL)
	{
		Lane lane;
		const NvwalRing *ring = FindLane(&lane, whole, way);
		XLogRecPtr end;

		lane.shared.drained = acknowledged;
		end = way == WAY_TCP ? NvwalRingHeader(ring)->durable : NvwalRecordsEnd(ring, 0);
		end = Max(Min(end, acknowledged), start);
		lost = acknowledged - end + CountWrongBytes(ring, ledger->seed, start, end);
	}

	OutputObject(name);
	OutputText("result", lost == 0 ? "passed" : "failed");
	OutputNumber("bytes_verified", acknowledged - start);
	OutputNumber("bytes_lost", lost);
	OutputClose();
	Say("%s: " UINT64_FORMAT " of the last " UINT64_FORMAT " acknowledged bytes were lost.",
		way == WAY_TCP ? "Local flushes" : "Direct write", lost, acknowledged - start);
	return lost == 0;
}

/* The medium, if it still shows that it was the one under test; or NULL. */
static const NvwalRing *
find_traces(const Ledger *ledger, const char *path, bool *stopped)
{
	NvwalRing *whole = NewRing();
	NvwalError err;
	bool found = false;
	Lane lane;

	if (PathExists(path) && !OpenRing(whole, path, 0, &err))
		Fail(&err);
	if (whole->medium.fd < 0)
		return NULL;
	if (!NvwalRingLoad(whole, &found, &err) ||
		!NvwalCheckFreeBlocks(&whole->medium, LANES_SIZE, &err))
	{
		pg_log_warning("%s", err.message);
		return NULL;
	}
	if (found)
		RefuseRing(whole);
	if (whole->medium.length < NVWAL_HEADER_SIZE + LANES_SIZE)
		return NULL;
	*stopped = LaneIsOf(FindLane(&lane, whole, WAY_TCP), STOPPED(ledger->seed));
	return *stopped || LaneIsOf(&lane.ring, ledger->seed) ? whole : NULL;
}

/* A module's flags last only for one boot, so a failure is noted for any later look. */
static bool
module_has_failed(const NvwalRing *whole)
{
	Lane lane;
	uint32 *noted = &NvwalRingHeader(FindLane(&lane, whole, WAY_TCP))->distrusted;
	NvwalError err;

	if (whole->medium.platform.persistence == NVWAL_PERSISTENCE_FAILED)
	{
		Say("A server would now refuse the memory: %s.", whole->medium.platform.reason);
		*noted = true;
		if (!NvwalPersist(&whole->medium, noted, sizeof(*noted), &err))
			pg_log_warning("%s", err.message);
	}
	else if (*noted)
		Say("A server would have refused the memory after the cut.");
	return *noted;
}

/* Returns whether the memory itself is known to have found nothing wrong. */
static bool
judge_shutdown(const NvwalRing *whole, const Ledger *ledger)
{
	NvwalShutdowns now = whole != NULL ? NvwalCountShutdowns(&whole->medium) : ledger->shutdowns;
	bool counted = now.device == ledger->shutdowns.device && now.count != ledger->shutdowns.count;
	bool unsafe = (whole != NULL && module_has_failed(whole)) || counted;

	if (!unsafe && now.device == 0 && ledger->shutdowns.device != 0)
	{
		OutputText("unsafe_shutdown", NULL);
		Say("The memory's count of unsafe shutdowns can no longer be read.");
		return false;
	}
	OutputBool("unsafe_shutdown", unsafe);
	if (counted)
		Say("The memory reports an unsafe shutdown, after which a server would refuse its ring.");
	return !unsafe;
}

static void
advise(const Ledger *ledger, bool local, bool direct)
{
	if (!local)
		Say("Keep no ring here that commits rely on.  For a memory ring, this loss is expected.");
	else if (!ledger->direct_write)
		Say("Direct write was not tested, so leave nvwal_rdma_direct_write off.");
	else if (!direct)
		Say("Leave nvwal_rdma_direct_write off on this machine.");
	else
		Say("This speaks for nvwal_rdma_direct_write on this machine.  Cut the power a few more "
			"times before you turn it on.");
}

/* After a loss the evidence stays, here and on the twin, for a second look. */
CutResult
JudgePowerCut(const Ledger *ledger, const char *path)
{
	bool stopped = false;
	const NvwalRing *whole = find_traces(ledger, path, &stopped);
	Ledger now = {0};
	bool was_cut;
	bool local = false;
	bool direct = true;

	/* The twin then keeps its ledger for another try. */
	if (whole == NULL && strcmp(path, ledger->path) != 0)
		Decline(
			psprintf("\"%s\" has no trace of the test that the twin is waiting to finish", path),
			psprintf("That test was of \"%s\".", ledger->path),
			"Name that medium.  To give that test up, start the twin afresh.");

	identify_boot(&now);
	was_cut = !stopped && !ledger->hung_up && memcmp(now.boot, ledger->boot, sizeof(now.boot)) != 0;
	OutputObject("power_cut");
	OutputBool("was_cut", was_cut);
	if (was_cut)
	{
		if (whole == NULL)
			Say("\"%s\" has no trace of the test.  If it is not mounted, or has another name in "
				"this boot, this result is void.",
				path);
		local = judge_lane(whole, ledger, WAY_TCP, "local_flushes");
		if (ledger->direct_write)
			direct = judge_lane(whole, ledger, WAY_DIRECT_WRITE, "direct_write");
		else
			OutputText("direct_write", NULL);
		local &= judge_shutdown(whole, ledger);
		advise(ledger, local, direct);
	}
	else
		Say("The test was stopped, but not by a power cut, so it shows nothing.  Start it afresh.");
	OutputClose();

	if (was_cut && !(local && direct))
	{
		Say("Until you stop the twin, this command gives the verdict again.");
		if (whole != NULL && ledger->created)
			Say("Afterwards, remove \"%s\".", path);
		return CUT_LOST;
	}
	if (whole != NULL && ledger->created)
		unlink(path);
	return was_cut ? CUT_SURVIVED : CUT_MISSED;
}
