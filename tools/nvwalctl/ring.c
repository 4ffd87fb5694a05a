/*
 * ring.c
 *	  Opening a ring without knowing its server's settings, and describing it.
 */
#include "postgres_fe.h"

#include "core/ring/header.h"
#include "core/ring/window.h"
#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"

/* A header that its server is changing may fail its checks for an instant. */
#define PEEK_ATTEMPTS 10

NvwalRing *
NewRing(void)
{
	static NvwalShared shared;
	static NvwalRing ring;

	Assert(ring.shared == NULL);
	ring.shared = &shared;
	ring.medium.fd = -1;
	return &ring;
}

/* Open the ring's medium, after closing any that was open. */
bool
OpenRing(NvwalRing *ring, const char *path, int flags, NvwalError *err)
{
	NvwalMediumClose(&ring->medium);
	ring->capacity = 0;
	return NvwalMediumOpen(&ring->medium, path, flags | NVWAL_OPEN_VOLATILE, err);
}

/* As NvwalRingLoad(), for a ring that may be in use. */
bool
ReadRing(NvwalRing *ring, bool *found, NvwalError *err)
{
	for (int attempt = 1; !NvwalRingLoad(ring, found, err); attempt++)
	{
		ring->capacity = 0;
		if (err->kind != NVWAL_ERROR_DAMAGED || attempt == PEEK_ATTEMPTS)
			return false;
	}
	return true;
}

/* Open and load a ring, whoever's it is, or fail. */
NvwalRing *
LoadRing(const char *path, int flags)
{
	NvwalRing *ring = NewRing();
	NvwalError err;
	bool found;

	if (!OpenRing(ring, path, flags, &err) || !ReadRing(ring, &found, &err))
		Fail(&err);
	if (found)
		return ring;
	NvwalFail(&err, NVWAL_ERROR_REFUSED, "there is no ring at \"%s\"", path);
	NvwalDetail(&err, "It is blank.");
	Fail(&err);
}

/* For a ring opened with NVWAL_OPEN_PEEK. */
bool
RingIsHeld(const NvwalRing *ring)
{
	return NvwalMediumIsHeld(&ring->medium);
}

/*
 * The furthest that the owner's WAL is known to reach.  A standby's restarted
 * stream begins below WAL that it already has, and an empty ring has no positions.
 */
NvwalSeam
EndOfWal(const NvwalRing *ring)
{
	const NvwalState *state = &ring->shared->state;
	NvwalSeam end = {.timeline = state->timeline, .position = NvwalRingDurable(ring)};

	if (end.timeline == 0)
		return state->primary_end.timeline != 0 ? state->primary_end : state->high_water;
	if (state->high_water.timeline == end.timeline && state->high_water.position > end.position)
		return state->high_water;
	return end;
}

/* Have this process take the ring's WAL to end early.  The ring itself is not changed. */
void
HideWalFrom(const NvwalRing *ring, XLogRecPtr position)
{
	ring->shared->durable = Max(position, NvwalRingDrained(ring));
}

/* The fields of a ring that is loaded, and was opened with NVWAL_OPEN_PEEK. */
void
OutputRing(const NvwalRing *ring)
{
	const NvwalState *state = &ring->shared->state;
	char identifier[32];

	/* Most readers of JSON would round it, as a number. */
	snprintf(identifier, sizeof(identifier), UINT64_FORMAT, state->system_identifier);

	OutputText("path", ring->medium.path);
	OutputText("owner", state->owner);
	OutputText("system_identifier", identifier);
	OutputNumber("size", ring->capacity);
	OutputBool("held", RingIsHeld(ring));
	OutputBool("clean", !(state->flags & NVWAL_IN_USE));
	OutputNumber("timeline", EndOfWal(ring).timeline);
	OutputLsn("end_of_wal", EndOfWal(ring).position);
	OutputLsn("drained", NvwalRingDrained(ring));
	OutputLsn("durable", NvwalRingDurable(ring));
	OutputNumber("undrained_bytes", UndrainedBytes(ring));
}

/* The acknowledged WAL that is on no disk here.  Only a memory ring has any. */
void
OutputWindow(const NvwalRing *ring)
{
	int64 age;

	OutputNumber("at_risk_bytes", NvwalWindowSize(ring, &age));
	OutputNumber("at_risk_ms", Max(age, 0) / 1000);
}

/* The WAL that a command moves. */
void
OutputRange(const char *ring_path, XLogRecPtr from, XLogRecPtr to)
{
	OutputText("ring_path", ring_path);
	OutputLsn("from", from);
	OutputLsn("to", to);
	OutputNumber("bytes", to - from);
}
