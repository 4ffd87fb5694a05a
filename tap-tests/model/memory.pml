/*
 * memory.pml
 *	  Exposure, forgetting, catching up, refill and promotion of memory rings, for spin.
 *
 * Node 0 is the primary.  WAL is a row of commits at remote_write, and a position is
 * how many of them a place holds.  Any node may crash or reboot, and any stream may
 * end, at any step and any number of times.  A drainer may take its peer for lost
 * whenever it likes.  Messages outlive their sender.  Each step below is one that the
 * code takes under a lock or with one durable write, in the code's order.
 *
 * A standby could be promoted in any state in which it says that it may lead, so that
 * is an assertion and not a step.  Nobody uses --force, which gives the promise up.
 *
 * Taken for granted: a small file is replaced durably and at once, and a standby whose
 * WAL goes beyond a new timeline's start is rejoined.  "make check-powercut" tests both.
 *
 * "check" sets the sizes and the fault, and runs the search.
 */

/* What must never happen.  These stay false, and only name an assertion. */
hidden byte primary_lacks_commit;
hidden byte promoted_standby_lacks_commit;
hidden byte refill_misses_commit;
hidden byte standby_is_ahead_on_the_timeline;

#define NEVER(condition, name) assert(name || !(condition))

/* Mistakes that can be switched on, to show that the search finds them */
#define SEND_UNEXPOSED 1
#define ACKNOWLEDGE_UNEXPOSED 2
#define FLAG_BEFORE_MARKER 3
#define SEE_FLAG_BEFORE_WAL 4
#define END_EXPOSURE_WITHOUT_DRAIN 5
#define DRAIN_BEFORE_CLEARING_FLAG 6
#define OVERLOOK_NEW_EXPOSURE 7
#define NO_FORGETTING 8
#define NO_MUST_NOT_LEAD 9
#define REMOVE_MARKER_FIRST 10
#define CATCH_UP_TO_DRAINED 11
#define CATCH_UP_WITH_STANDBY 12
#define EXPOSED_PRIMARY_STARTS 13
#define COUNT_FORGETFUL_WITNESS 14
#define COUNT_LOST_RING 15
#define ONE_WITNESS_TOO_FEW 16
#define REFILL_KEEPS_TIMELINE 17
#define GIVE_UP_RING_BEFORE_FILLING 18

/* These do not change during a search. */
hidden byte fault;
hidden byte standbys;  /* 1 or 2 */
hidden byte waits_for; /* how many of them confirm a commit; FIRST does a part of what ANY does */
hidden byte wal_end;   /* at most 3 */

#define MAX(a, b) ((a) > (b) -> (a) : (b))
#define MIN(a, b) ((a) < (b) -> (a) : (b))

typedef Node
{
	/* In pg_wal */
	byte drained;
	bit marker; /* it says "EXPOSED: yes" */
	bit forgotten;
	bit must_not_lead;

	/* In the ring.  Without one, durable equals drained. */
	byte durable;
	bit gone; /* and the marker says "exposed"; otherwise nobody can tell */

	/* In the server's processes */
	bit up;
	bit exposed;
	byte step /* of end_exposure(), or of a start */
};

/* Between the primary and one standby.  0 stands for "nothing" throughout. */
typedef Stream
{
	bit open;
	byte to_send;	  /* the walsender has found this durable */
	byte sent;
	byte to_confirm;  /* the walreceiver has */
	byte confirmed;	  /* as the primary has heard, or may yet */
	byte regained_at; /* plus 1 */
	byte vouched	  /* the most that the standby ever confirmed; no program knows this */
};

Node node[3];
Stream stream[3];
byte acknowledged;

#define P node[0]
#define N node[n]
#define S stream[n]

/* A position that a stream's process holds before it has looked at the WAL */
#define UNREAD 9

hidden byte i, count, furthest;

/* NvwalExpose(), under the drain's lock.  Nobody sees the flag before the marker is durable. */
inline expose(who)
{
	who.marker = who.marker || fault != FLAG_BEFORE_MARKER;
	who.exposed = true
}

inline hang_up(n)
{
	S.open = false; S.to_send = 0; S.sent = 0; S.to_confirm = 0; S.regained_at = 0
}

inline stop(n)
{
	N.up = false; N.exposed = false; N.step = 0;
	if
	:: n == 0 -> for (i : 1 .. 2) { stream[i].to_send = 0; stream[i].confirmed = 0 }
	:: else -> hang_up(n)
	fi
}

/* NvwalFinishClaim(): drain whatever ring there is, and then remove the marker. */
inline claim(n)
{
	N.drained = N.durable; N.marker = false; N.gone = false; N.step = 0; N.up = true
}

/* What every node does: drain_worker.c, end_exposure() in exposure.c, and fate */
proctype Server(byte n)
{
end:
	do
	:: d_step { N.up && N.drained < N.durable -> N.drained = N.durable }

	:: d_step { N.up && N.marker && N.step == 0 ->
		if
		:: fault == DRAIN_BEFORE_CLEARING_FLAG -> N.drained = N.durable
		:: else -> N.exposed = false
		fi;
		N.step = 1 }
	:: d_step { N.up && N.step == 1 ->
		if
		:: fault == DRAIN_BEFORE_CLEARING_FLAG -> N.exposed = false
		:: fault == END_EXPOSURE_WITHOUT_DRAIN
		:: else -> N.drained = N.durable
		fi;
		N.step = 2 }
	:: d_step { N.up && N.step == 2 ->
		N.marker = N.exposed && fault != OVERLOOK_NEW_EXPOSURE;
		N.step = 0 }
	:: d_step { fault == FLAG_BEFORE_MARKER && N.exposed && !N.marker -> N.marker = true }

	/* A crash; and the loss of memory that makes it a reboot */
	:: d_step { N.up || N.step > 0 -> stop(n) }
	:: d_step { !N.up && N.step == 0 -> N.durable = N.drained; N.gone = N.marker }
	od
}

/* The walsender and the walreceiver of one standby, and that standby's start */
proctype Standby(byte n)
{
end:
	do
	/* record_forgetting() and carry_out() in claim.c */
	:: d_step { !N.up && N.gone && N.step == 0 ->
		if
		:: fault == REMOVE_MARKER_FIRST -> N.marker = false; N.gone = false
		:: else -> N.forgotten = N.forgotten || fault != NO_FORGETTING
		fi;
		N.step = 1 }
	:: d_step { !N.up && N.step == 1 ->
		N.forgotten = N.forgotten || fault == REMOVE_MARKER_FIRST;
		N.must_not_lead = fault != NO_MUST_NOT_LEAD;
		N.step = 2 }
	:: d_step { !N.up && (N.step == 2 || N.step == 0 && !N.gone) -> claim(n) }

	/* NvwalReceiverConnect().  The old walsender's last word may still count. */
	:: d_step { N.up && P.up && !S.open ->
		S.open = true;
		S.regained_at = (N.forgotten -> 1 + (fault == CATCH_UP_TO_DRAINED -> P.drained : P.durable) : 0) }
	:: d_step { S.open -> hang_up(n) }

	/* NvwalSendable(): find WAL durable, then see "exposed", then let it go. */
	:: d_step { S.open && P.up && S.to_send == 0 && P.durable > MAX(S.sent, N.durable) ->
		S.to_send = P.durable }
	:: d_step { fault == SEE_FLAG_BEFORE_WAL && S.open && P.exposed && S.to_send == 0 -> S.to_send = UNREAD }
	:: d_step { S.to_send > 0 ->
		if
		:: S.to_send == UNREAD -> S.to_send = P.durable
		:: S.to_send != UNREAD && S.to_send > P.drained && !P.exposed && fault != SEND_UNEXPOSED -> expose(P)
		:: else
		fi;
		S.sent = MAX(S.sent, S.to_send); S.to_send = 0 }
	:: d_step { S.sent > N.durable -> N.durable++; S.sent = (S.sent > N.durable -> S.sent : 0) }

	/* NvwalAcknowledge(): the same for a reply. */
	:: d_step { S.open && P.up && S.to_confirm == 0 && N.durable > S.confirmed -> S.to_confirm = N.durable }
	:: d_step { S.to_confirm > 0 ->
		if
		:: S.to_confirm > N.drained && !N.exposed && fault != ACKNOWLEDGE_UNEXPOSED -> expose(N)
		:: else
		fi;
		S.vouched = MAX(S.vouched, S.to_confirm);
		S.confirmed = (P.up -> S.to_confirm : 0); S.to_confirm = 0 }

	/* notice_catching_up(), and the two steps of NvwalClearForgotten() */
	:: d_step { S.regained_at > 0 && N.drained >= S.regained_at - 1 ->
		if
		:: N.must_not_lead -> N.must_not_lead = false
		:: else -> N.forgotten = false; S.regained_at = 0
		fi }

	/* It may follow the other standby instead, which sends only what it has drained. */
	:: d_step { standbys == 2 && N.up && !S.open && node[3 - n].up ->
		N.durable = MAX(N.durable, node[3 - n].drained);
		if
		:: (!N.must_not_lead || fault == CATCH_UP_WITH_STANDBY) && N.drained >= node[3 - n].drained ->
			N.must_not_lead = false; N.forgotten = false
		:: else
		fi }

	/* A promotion replays all that the ring holds. */
	:: d_step { N.up && !N.must_not_lead ->
		NEVER(N.durable < MIN(S.vouched, acknowledged), promoted_standby_lacks_commit) }
	od
}

/* shortcoming() in refill/proof.c, for a running standby or the folder of a stopped one */
#define IS_WITNESS(who) \
	((!who.forgotten || fault == COUNT_FORGETFUL_WITNESS) && (!who.gone || fault == COUNT_LOST_RING))

inline survey()
{
	count = 0; furthest = P.drained;
	for (i : 1 .. standbys)
	{
		if
		:: IS_WITNESS(node[i]) -> count++; furthest = MAX(furthest, node[i].durable)
		:: else
		fi
	}
}

proctype Primary()
{
	byte found;

end:
	do
	:: d_step { P.up && P.durable < wal_end -> P.durable++ }
	:: d_step { P.up && (stream[1].confirmed > acknowledged) + (stream[2].confirmed > acknowledged) >= waits_for ->
		acknowledged++ }

	/* NvwalNeedsRing(), and then NvwalMustFork() */
	:: d_step { !P.up && P.step == 0 && (!P.gone || fault == EXPOSED_PRIMARY_STARTS) ->
		claim(0);
		NEVER(P.durable < acknowledged, primary_lacks_commit);
		for (i : 1 .. standbys)
		{
			NEVER(!P.forgotten && MAX(node[i].durable, stream[i].sent) > P.durable,
				  standby_is_ahead_on_the_timeline);
			hang_up(i);
			node[i].durable = MIN(node[i].durable, P.durable);
			node[i].drained = MIN(node[i].drained, P.durable);
			stream[i].vouched = MIN(stream[i].vouched, P.durable)
		}
		P.forgotten = false; found = 0 }

	/* count_witnesses() in refill/proof.c, and the steps of carry_out() in refill.c */
	:: d_step { !P.up && P.gone && P.step == 0 ->
		survey();
		if
		:: count >= standbys - waits_for + 1 - (fault == ONE_WITNESS_TOO_FEW) ->
			NEVER(furthest < acknowledged, refill_misses_commit);
			found = furthest; P.forgotten = fault != REFILL_KEEPS_TIMELINE; P.step = 1
		:: else
		fi }
	:: d_step { !P.up && P.step > 0 ->
		if
		:: (P.step == 1) != (fault == GIVE_UP_RING_BEFORE_FILLING) -> P.drained = found; P.durable = found; found = 0
		:: else -> P.marker = false; P.gone = false
		fi;
		P.step = (P.step + 1) % 3 }
	od
}

init
{
	byte n;

	atomic {
		c_code {
			fault = atoi(getenv("FAULT"));
			standbys = atoi(getenv("STANDBYS"));
			waits_for = atoi(getenv("WAITS_FOR"));
			wal_end = atoi(getenv("WAL_END"));
		};
		run Primary();
		for (n : 0 .. standbys) { run Server(n) }
		for (n : 1 .. standbys) { run Standby(n) }
	}
}
