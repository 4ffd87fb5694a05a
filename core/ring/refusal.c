/*
 * refusal.c
 *	  A refusal in words.
 *
 * People try the first step that a hint offers.  So each hint is built in two
 * parts, in this order: the steps that keep all WAL, and then the last resort.
 * A restored backup is offered one command instead, which keeps all WAL.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "core/ring/ownership.h"

#define SAVE_HINT "save the ring's WAL with \"nvwalctl drain --nvwal-path=PATH -o OUTDIR\""
#define OWN_RING_HINT "Check the path: each directory needs a ring of its own."

static void add_hint(NvwalError *err, const char *fmt, ...) pg_attribute_printf(2, 3);

static void
add_hint(NvwalError *err, const char *fmt, ...)
{
	size_t length = err->hint[0] != '\0' ? strlcat(err->hint, "  ", sizeof(err->hint)) : 0;
	va_list args;

	if (length >= sizeof(err->hint))
		return;
	va_start(args, fmt);
	vsnprintf(err->hint + length, sizeof(err->hint) - length, fmt, args);
	va_end(args);
}

static const char *
path_option(const NvwalClaim *claim)
{
	return claim->claimant == NVWAL_FOR_FOLDER ? "--nvwal-path" : "nvwal_path";
}

static const char *
noun(const NvwalClaim *claim)
{
	return claim->claimant == NVWAL_FOR_FOLDER ? "directory" : "data directory";
}

static void
describe_owner(const NvwalRing *ring, NvwalError *err)
{
	const NvwalState *state = &ring->shared->state;

	NvwalDetail(err,
				"It was last used by directory \"%s\" of the cluster with system "
				"identifier " UINT64_FORMAT ", and holds " UINT64_FORMAT " bytes of undrained WAL.",
				state->owner, state->system_identifier,
				NvwalRingDurable(ring) - NvwalRingDrained(ring));
}

/* The last resort of a directory that cannot have the ring that it needs. */
static void
offer_to_go_on(const NvwalClaim *claim, NvwalError *err)
{
	if (claim->claimant == NVWAL_FOR_FOLDER)
	{
		add_hint(err,
				 "If the ring is lost, remove \"%s/%s\": the directory then lacks its newest WAL, "
				 "unless the server can send it again.",
				 claim->data_directory, NVWAL_MARKER_FILE);
		return;
	}
	add_hint(err, NVWAL_LOSS_HINT);
	if ((claim->facts & NVWAL_FACT_MARKER_DAMAGED) || claim->says.marker.pages_may_lead)
		add_hint(err, NVWAL_CORRUPTION_HINT);
	else
		NvwalOfferToSeparate(claim, err);
}

/* The last resort of a directory that wants a ring which is not free. */
static void
offer_to_free(const NvwalClaim *claim, NvwalError *err)
{
	add_hint(err, "Once nothing needs the ring, %s.",
			 claim->claimant == NVWAL_FOR_BACKUP
				 ? "add --nvwal-overwrite"
				 : "free it with \"nvwalctl discard --nvwal-path=PATH\"");
}

/* The directory needs its ring, and that is not what lies at the path. */
static void
point_to_ring(const NvwalClaim *claim, NvwalError *err)
{
	const char *marked = claim->says.marker.ring_path;
	const char *drain =
		claim->claimant == NVWAL_FOR_FOLDER ? "nvwal-receivewal --drain" : "nvwalctl drain";

	if (claim->says.ring_elsewhere)
		NvwalHint(err,
				  "The directory's ring is still at \"%s\".  Empty it with \"%s\" and start "
				  "again, or set %s back to it.",
				  marked, drain, path_option(claim));
	else
	{
		NvwalHint(err,
				  "Mount or attach the ring that was at \"%s\".  Then set %s to it, or run \"%s\".",
				  marked, path_option(claim), drain);
		offer_to_go_on(claim, err);
	}
}

static void
word_forgotten(const NvwalClaim *claim, NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_REFUSED,
			  "memory ring \"%s\" has gone, and may have held acknowledged commits",
			  claim->says.marker.ring_path);
	if (claim->facts & NVWAL_FACT_FOLLOWS)
	{
		NvwalDetail(err, "What it acknowledged in its last drain interval may be on no disk here.");
		NvwalHint(err, "Start it.  It catches up from its primary by itself.");
		return;
	}
	NvwalDetail(err,
				"The commits with synchronous_commit = remote_write of its last "
				"nvwal_drain_interval may be on no disk here, so this server must not lead.  A "
				"synchronous standby has them, unless it has lost its memory too.");
	NvwalHint(err,
			  "Promote a standby and run \"nvwalctl rejoin\" here, or fetch the commits with "
			  "\"nvwalctl refill\".  If every copy is lost, \"nvwalctl refill --force\" or "
			  "\"nvwalctl discard -D DIR --force\" goes on without them.");
	NvwalOfferToSeparate(claim, err);
}

static void
word_missing(const NvwalClaim *claim, NvwalError *err)
{
	if (claim->says.memory_gone)
	{
		word_forgotten(claim, err);
		return;
	}
	if (claim->ring_path == NULL)
		NvwalFail(err, NVWAL_ERROR_REFUSED,
				  "nvwal_path is empty, but this data directory needs its ring");
	else
		NvwalFail(err, NVWAL_ERROR_REFUSED, "there is no ring at \"%s\"", claim->ring_path);
	NvwalDetail(err,
				"The directory was not shut down cleanly, and its newest commits may be only in "
				"the ring that was at \"%s\".",
				claim->says.marker.ring_path);
	point_to_ring(claim, err);
}

static void
word_label(const NvwalClaim *claim, NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" was not shut down cleanly, and \"%s\" is new",
			  claim->says.ring_elsewhere ? claim->says.marker.ring_path : claim->ring_path,
			  BACKUP_LABEL_FILE);
	NvwalDetail(err, "The ring may hold the only copy of the newest commits.");
	NvwalHint(err, "If the label was put there by hand, remove \"%s\".", BACKUP_LABEL_FILE);
	NvwalOfferToSeparate(claim, err);
}

static void
word_gap(NvwalVerdict verdict, const NvwalClaim *claim, NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" does not continue the WAL in \"%s\"",
			  claim->ring_path, claim->segments->directory);
	NvwalDetail(err,
				verdict == NVWAL_REFUSE_BEHIND
					? "The directory is an older snapshot, or its newest segment has changed."
					: "The ring is an older copy, or a server has run here without it.");
	NvwalHint(err, "Put the right %s back, if there is one.  If not, first " SAVE_HINT ".",
			  verdict == NVWAL_REFUSE_BEHIND ? "directory" : "ring or directory");
	offer_to_go_on(claim, err);
}

/* The code that found the fault has said what it is.  What to do depends on who asks. */
static void
word_fault(NvwalVerdict verdict, const NvwalRing *ring, const NvwalClaim *claim, NvwalError *err)
{
	bool needs_ring = claim->says.needs_ring;

	if (claim->says.ring_elsewhere)
		point_to_ring(claim, err);
	else if (!XLogRecPtrIsInvalid(claim->intact_end))
	{
		/* The check has named a server's ways on. */
		if (claim->claimant == NVWAL_FOR_FOLDER)
			NvwalHint(err,
					  "First " SAVE_HINT " and --force.  Then run \"nvwalctl discard "
					  "--nvwal-path=PATH --force\", and remove \"%s/%s\": the directory lacks the "
					  "ring's WAL until the server sends it again.",
					  claim->data_directory, NVWAL_MARKER_FILE);
	}
	else if (verdict == NVWAL_REFUSE_MARKER)
	{
		NvwalHint(err, "If \"nvwalctl inspect\" finds this directory's ring, first " SAVE_HINT ".");
		offer_to_go_on(claim, err);
	}
	else if (verdict == NVWAL_REFUSE_HELD && needs_ring)
		offer_to_go_on(claim, err);
	else if (claim->says.restored)
	{
		if (verdict == NVWAL_REFUSE_HELD || verdict == NVWAL_REFUSE_DAMAGED)
			NvwalHint(err, OWN_RING_HINT);
		NvwalOfferToSeparate(claim, err);
	}
	else if (verdict == NVWAL_REFUSE_HELD || (err->errnum == ENOENT && !needs_ring))
		NvwalOfferToSeparate(claim, err);
	else if (verdict == NVWAL_REFUSE_DAMAGED ||
			 (needs_ring && (claim->facts & NVWAL_FACT_UNUSABLE) && ring->medium.base != NULL))
	{
		/* What does not look like a ring may be the remains of the one that is needed. */
		NvwalHint(err, "Check the path and the device.");
		if (needs_ring)
			offer_to_go_on(claim, err);
		else
			offer_to_free(claim, err);
	}
}

/* A ring that a directory without a marker may not take. */
static void
word_not_free(NvwalVerdict verdict, const NvwalRing *ring, const NvwalClaim *claim, NvwalError *err)
{
	const char *path = claim->ring_path;

	if (verdict == NVWAL_REFUSE_UNCLEAN)
		NvwalFail(
			err, NVWAL_ERROR_REFUSED,
			"ring \"%s\" was not shut down cleanly, and directory \"%s\" has no marker for it",
			path, claim->data_directory);
	else if (verdict == NVWAL_REFUSE_OTHER_CLUSTER)
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" belongs to another cluster", path);
	else if (claim->claimant == NVWAL_FOR_FOLDER)
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" belongs to another directory", path);
	else
		NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" belongs to data directory \"%s\"", path,
				  ring->shared->state.owner);
	describe_owner(ring, err);

	add_hint(err, OWN_RING_HINT);
	if (claim->says.restored)
	{
		NvwalOfferToSeparate(claim, err);
		return;
	}
	if (verdict == NVWAL_REFUSE_UNCLEAN)
		add_hint(err,
				 "Start or drain the directory that used the ring; if that is gone, " SAVE_HINT
				 ".");
	else if (verdict == NVWAL_REFUSE_TAKEN)
		add_hint(err, "The ring is free when that directory is removed, or names another ring.");
	else if (claim->facts & NVWAL_FACT_OURS)
		add_hint(err, "Check the connection options too.");
	offer_to_free(claim, err);
	NvwalOfferToSeparate(claim, err);
}

/*
 * Always false.  "ring" is NULL if the directory was refused on its own.  If a
 * failure led to the verdict, "err" comes in with that failure.
 */
bool
NvwalWordRefusal(NvwalVerdict verdict, const NvwalRing *ring, const NvwalClaim *claim,
				 NvwalError *err)
{
	switch (verdict)
	{
		case NVWAL_REFUSE_NO_WAL:
			NvwalFail(err, NVWAL_ERROR_REFUSED, "directory \"%s/pg_wal\" is missing or empty",
					  claim->data_directory);
			return NvwalHint(err, "Check that its file system is mounted.");
		case NVWAL_REFUSE_LABEL:
			word_label(claim, err);
			break;
		case NVWAL_REFUSE_TO_LEAD:
			NvwalFail(err, NVWAL_ERROR_REFUSED, "this server may start only as a standby");
			NvwalDetail(err, NVWAL_MUST_NOT_LEAD_DETAIL);
			return NvwalHint(err, NVWAL_MUST_NOT_LEAD_HINT);
		case NVWAL_REFUSE_NO_PATH:
		case NVWAL_REFUSE_MISSING:
			word_missing(claim, err);
			break;
		case NVWAL_REFUSE_WRONG_RING:
			NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" is not the one that this %s was using",
					  claim->ring_path, noun(claim));
			describe_owner(ring, err);
			point_to_ring(claim, err);
			break;
		case NVWAL_REFUSE_COPY:
			NvwalFail(err, NVWAL_ERROR_REFUSED, "ring \"%s\" belongs to another %s",
					  claim->ring_path, noun(claim));
			describe_owner(ring, err);
			NvwalHint(err,
					  "This directory is a copy of that one.  Use the original, or rename it if "
					  "this copy is to take its place.");
			offer_to_go_on(claim, err);
			break;
		case NVWAL_REFUSE_BEHIND:
		case NVWAL_REFUSE_AHEAD:
			word_gap(verdict, claim, err);
			break;
		case NVWAL_REFUSE_UNCLEAN:
		case NVWAL_REFUSE_OTHER_CLUSTER:
		case NVWAL_REFUSE_TAKEN:
			word_not_free(verdict, ring, claim, err);
			break;
		default:
			word_fault(verdict, ring, claim, err);
	}
	return false;
}
