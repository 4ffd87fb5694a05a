/*
 * claim.c
 *	  Taking a ring for the folder, watching over it, and letting go of it.
 *
 * The marker is there only during a connection or after a crash.  Otherwise the
 * folder has all the WAL that was ever acknowledged.
 */
#include "postgres_fe.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "common/logging.h"
#include "core/frontend/note.h"
#include "core/frontend/report.h"
#include "core/ring/claim.h"
#include "core/ring/drain.h"
#include "core/ring/marker.h"
#include "core/wal/intact.h"
#include "streamutil.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

static NvwalShared shared;
static NvwalRing ring = {.medium.fd = -1, .shared = &shared};

/* For noticing that someone has truncated or overwritten it */
static char *last_words;

/* For either thread, and for a signal handler. */
pg_noreturn static void
give_up(void)
{
	ssize_t written pg_attribute_unused() = write(STDERR_FILENO, last_words, strlen(last_words));

	_exit(EXIT_UNDRAINED);
}

/* A fault elsewhere happens again on return, and then has its usual effect. */
static void
handle_fault(int signal_number, siginfo_t *info, void *context)
{
	if ((uintptr_t) info->si_addr - (uintptr_t) ring.medium.base < ring.medium.length)
		give_up();
	pqsignal(SIGBUS, SIG_DFL);
}

/* To touch the part of a mapping that has been cut off raises SIGBUS. */
static void
catch_ring_faults(void)
{
	struct sigaction action = {.sa_sigaction = handle_fault, .sa_flags = SA_SIGINFO};

	pg_free(last_words);
	last_words = psprintf(
		"%s: error: ring \"%s\" has been truncated or overwritten while in use, or has failed\n"
		"%s: hint: The server has the WAL that was in it.  While it still does, remove the ring "
		"and \"%s/%s\", and start again.\n",
		progname, ring.medium.path, progname, arguments.directory, NVWAL_MARKER_FILE);
	sigaction(SIGBUS, &action, NULL);
}

/* This and the next are for whoever may drain. */
static bool
ring_is_intact(void)
{
	const NvwalHeader *header = NvwalRingHeader(&ring);
	struct stat st;

	if (!ring.medium.is_device && fstat(ring.medium.fd, &st) == 0 &&
		st.st_size < ring.medium.length)
		return false;
	return header->magic == NVWAL_MAGIC &&
		(NvwalRingTimeline(&ring) == 0 || header->drained == NvwalRingDrained(&ring));
}

/* Never drain what is not our WAL. */
void
RequireIntactRing(void)
{
	if (!ring_is_intact())
		give_up();
}

/* Such a ring stays mapped, and works, but would not be found after a crash. */
bool
RingIsDeleted(void)
{
	struct stat named;
	struct stat mapped;

	if (ring.medium.is_device || fstat(ring.medium.fd, &mapped) != 0)
		return false;
	if (stat(ring.medium.path, &named) != 0)
		return errno == ENOENT;
	return named.st_dev != mapped.st_dev || named.st_ino != mapped.st_ino;
}

/* If so, nothing more may rest on it. */
bool
RingHasFailed(void)
{
	return NvwalMediumPlatform(&ring.medium).persistence == NVWAL_PERSISTENCE_FAILED;
}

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
		.check_wal = NvwalCheckReceivedWal,
	};
}

/* ResumeSegment() looks closer, and can mend what it finds. */
static bool
assume_held(const NvwalSegments *segments, const NvwalSeam *seam)
{
	return true;
}

/* The refusal may say to remove the marker, which alone would change nothing. */
pg_noreturn static void
refuse_recovery(const NvwalError *err, bool marker_was_put_back)
{
	NvwalLogError(err);
	if (marker_was_put_back)
		pg_log_error_hint("The marker comes back until \"nvwalctl discard\" has freed the ring.");
	exit(1);
}

/*
 * A reboot has taken the ring, and the rules let the folder go on.  That it has
 * forgotten must be durable before the note and the marker go, which say so until then.
 */
static void
go_on_without_memory(const NvwalDirectory *says)
{
	NvwalError err;

	if (says->forgets)
	{
		pg_log_warning("memory ring \"%s\" has gone, and may have held acknowledged commits",
					   says->marker.ring_path);
		pg_log_warning_detail("The directory may lack the WAL of its last drain interval until it "
							  "has caught up with a primary.");
		while (!SetFolderForgotten(&err))
			AwaitDiskOrFail(&err);
	}
	else
		pg_log_info(
			"memory ring \"%s\" has gone; the directory has all the WAL that was acknowledged",
			says->marker.ring_path);
	NvwalClearNote(arguments.directory);
	if (!NvwalMarkerRemove(arguments.directory, &err))
		NvwalFatal(&err);
}

/* Drain what a crash left in the ring.  Returns false if there was nothing to drain from. */
bool
RecoverFolder(void)
{
	NvwalSegments segments = FolderSegments(0);
	NvwalClaim claim = folder_claim(&segments);
	NvwalError err;
	XLogRecPtr drained;
	bool put_back;

	/* Until we know better, a failure leaves WAL in a ring. */
	SetFolderNeedsRing(true);
	put_back = RecoverMarker(claim.ring_path);
	RecoverForgotten();
	if (arguments.action == ACTION_STREAM)
		claim.facts = NVWAL_FACT_STARTS;
	if (!NvwalExamineDirectory(&claim, &err))
		NvwalFatal(&err);
	if (!claim.says.needs_ring)
	{
		if (claim.says.memory_gone)
			go_on_without_memory(&claim.says);
		CheckFolderNote(claim.ring_path != NULL);
		SetFolderNeedsRing(false);
		return false;
	}

	if (claim.ring_path == NULL)
	{
		claim.ring_path = claim.says.marker.ring_path;
		claim.says.ring_elsewhere = false;
	}
	segments.holds = assume_held;
	if (NvwalJudgeRing(&ring, &claim, NVWAL_OPEN_VOLATILE, &err) != NVWAL_GO_DRAIN)
	{
		if (claim.says.memory_gone)
			NvwalHint(&err,
					  "Start without --drain, so that a primary sends that WAL again.  If none "
					  "has it, a restore from this directory lacks those commits.");
		refuse_recovery(&err, put_back);
	}
	catch_ring_faults();
	if (!ResumeSegment(&ring, &err))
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
	NvwalPlatform platform = NvwalMediumPlatform(&ring.medium);

	if (platform.persistence == NVWAL_PERSISTENCE_UNKNOWN)
	{
		pg_log_warning(NVWAL_UNKNOWN_MESSAGE, ring.medium.path, platform.reason);
		pg_log_warning_hint(NVWAL_UNKNOWN_HINT);
	}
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

/* To open it afresh would forget a module's alarm. */
static void
refuse_failed_ring(void)
{
	NvwalMedium now = ring.medium;
	NvwalError err;

	now.platform = NvwalMediumPlatform(&ring.medium);
	if (!NvwalMediumCheckSaved(&now, &err))
		NvwalFatal(&err);
}

/* Take the ring for one connection, with a new token.  It stays locked between them. */
const NvwalRing *
ClaimRing(uint64 system_identifier, int segment_size, bool folder_has_wal)
{
	NvwalSegments segments = FolderSegments(segment_size);
	NvwalClaim claim = folder_claim(&segments);
	bool replace = ring.medium.fd >= 0 && (RingIsDeleted() || !ring_is_intact());
	bool first = ring.medium.fd < 0 || replace;
	bool marked;
	NvwalError err;

	if (ring.medium.fd >= 0)
		refuse_failed_ring();
	claim.system_identifier = system_identifier;
	claim.capacity = arguments.ring.size_mb * NVWAL_MB;
	claim.emulate = arguments.ring.emulate;
	claim.memory = arguments.ring.memory;
	if (replace)
	{
		claim.capacity = ring.capacity;
		NvwalMediumClose(&ring.medium);
	}

	/* Compressed segments do not show their cluster, but the folder's own ring does. */
	if (folder_has_wal)
		claim.facts = NVWAL_FACT_KEEPS_CLUSTER;
	if (!NvwalClaimRing(&ring, &claim, &err))
		NvwalFatal(&err);
	if (first)
	{
		NvwalMediumAskForHugePages(&ring.medium);
		catch_ring_faults();
		announce_ring();
	}

	SetFolderNeedsRing(true);
	ResetExposure();
	while (!(marked = MarkFolder(&ring, false, &err)) && NvwalIsOutOfRoom(&err) &&
		   !arguments.no_loop)
		AwaitDiskOrFail(&err);
	if (marked)
		return &ring;
	NvwalClearNote(arguments.directory);
	SetFolderNeedsRing(false);
	NvwalFatal(&err);
}

/* Drain the ring, to which nobody may be writing, and remove the marker. */
void
ReleaseRing(void)
{
	NvwalSegments segments = FolderSegments((int) shared.state.segment_size);
	NvwalError err;

	/* The files must be in order before the marker goes. */
	RequireIntactRing();
	while (!NvwalDrainAll(&ring, &segments, &err) || !ClosePartial(&err) ||
		   !TendForgotten(&ring, &err))
		AwaitDiskOrFail(&err);
	NvwalNoteDrained(arguments.directory);
	while (!NvwalReleaseRing(&ring, &segments, &err))
		AwaitDiskOrFail(&err);
	NvwalClearNote(arguments.directory);
	SetFolderNeedsRing(false);
}
