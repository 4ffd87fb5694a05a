/*
 * claim.c
 *	  Taking a ring for the folder, and letting go of it.
 *
 * The marker is there only during a connection or after a crash, so a folder
 * without one has all the WAL that was ever acknowledged.
 */
#include "postgres_fe.h"

#include "common/logging.h"
#include "core/frontend/report.h"
#include "core/ring/claim.h"
#include "core/wal/intact.h"
#include "walrecv/nvwal-receivewal/arguments.h"
#include "walrecv/nvwal-receivewal/claim.h"
#include "walrecv/nvwal-receivewal/folder.h"
#include "walrecv/nvwal-receivewal/stop.h"

static NvwalShared shared;
static NvwalRing ring = {.medium.fd = -1, .shared = &shared};

/* The claim refers to "segments". */
static NvwalClaim
folder_claim(const NvwalSegments *segments)
{
	static const char *ring_path;

	if (ring_path == NULL && arguments.ring.path != NULL)
		ring_path = NvwalResolvePath(arguments.ring.path, arguments.directory);
	return (NvwalClaim){
		.claimant = NVWAL_FOR_FOLDER,
		.data_directory = arguments.directory,
		.segments = segments,
		.ring_path = ring_path,
		.check_wal = NvwalCheckWal,
	};
}

/* Drain what a crash left in the ring.  Returns false if there was no crash. */
bool
RecoverFolder(void)
{
	NvwalSegments segments = FolderSegments(0);
	NvwalClaim claim = folder_claim(&segments);
	NvwalError err;
	XLogRecPtr drained;

	/* Until we know better, a failure leaves WAL in a ring. */
	SetFolderNeedsRing(true);
	if (!NvwalExamineDirectory(&claim, &err))
		NvwalFatal(&err);
	SetFolderNeedsRing(claim.says.needs_ring);
	if (!claim.says.needs_ring)
		return false;

	if (claim.ring_path == NULL)
	{
		claim.ring_path = claim.says.marker.ring_path;
		claim.says.ring_elsewhere = false;
	}
	if (NvwalJudgeRing(&ring, &claim, NVWAL_OPEN_VOLATILE, &err) != NVWAL_GO_DRAIN)
		NvwalFatal(&err);

	drained = NvwalRingDrained(&ring);
	ReleaseRing();
	pg_log_info("recovered " UINT64_FORMAT " bytes of WAL from ring \"%s\"",
				NvwalRingDurable(&ring) - drained, claim.ring_path);
	NvwalMediumClose(&ring.medium);
	return true;
}

/* Exit if a ring that was named may have WAL to drain, lest a wrong directory pass for complete. */
void
CheckNothingToDrain(void)
{
	NvwalClaim claim = folder_claim(NULL);
	NvwalError err;
	NvwalVerdict verdict = NvwalJudgeRing(&ring, &claim, NVWAL_OPEN_EMULATE, &err);

	if (NvwalIsRefusal(verdict) && verdict != NVWAL_REFUSE_TAKEN)
		NvwalFatal(&err);
}

static void
announce_ring(void)
{
	if (ring.medium.kind == NVWAL_MEDIUM_EMULATED)
		pg_log_warning("ring \"%s\" is emulated: acknowledged WAL does not survive a power cut",
					   ring.medium.path);
	else if (ring.medium.kind == NVWAL_MEDIUM_FILE)
		pg_log_warning("ring \"%s\" is an ordinary file: safe, but no faster than pg_receivewal",
					   ring.medium.path);
	if (arguments.verbose)
		pg_log_info("using ring \"%s\" (%s, " UINT64_FORMAT " MB)", ring.medium.path,
					NvwalMediumName(&ring.medium), ring.capacity / NVWAL_MB);
}

/* Take the ring for one connection, with a new token.  It stays locked between them. */
const NvwalRing *
ClaimRing(uint64 system_identifier, int segment_size, bool folder_has_wal)
{
	NvwalSegments segments = FolderSegments(segment_size);
	NvwalClaim claim = folder_claim(&segments);
	bool first = ring.medium.fd < 0;
	NvwalError err;

	claim.system_identifier = system_identifier;
	claim.capacity = arguments.ring.size_mb * NVWAL_MB;
	claim.emulate = arguments.ring.emulate;

	/* Compressed segments do not show their cluster, but the folder's own ring does. */
	if (folder_has_wal)
		claim.facts = NVWAL_FACT_KEEPS_CLUSTER;
	if (!NvwalClaimRing(&ring, &claim, &err))
		NvwalFatal(&err);
	if (first)
	{
		NvwalMediumAskForHugePages(&ring.medium);
		announce_ring();
	}

	SetFolderNeedsRing(true);
	if (NvwalMarkDirectory(&ring, &segments, 0, &err))
		return &ring;
	SetFolderNeedsRing(false);
	NvwalFatal(&err);
}

/* Drain the ring, to which nobody may be writing, and remove the marker. */
void
ReleaseRing(void)
{
	NvwalSegments segments = FolderSegments((int) shared.state.segment_size);
	NvwalError err;

	if (!NvwalReleaseRing(&ring, &segments, &err))
		FailToDrain(&err);
	SetFolderNeedsRing(false);
}
