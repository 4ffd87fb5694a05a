/*
 * rdma.pml
 *	  The grant, acknowledgement and cut-off protocol of docs/rdma.md, for spin.
 *
 * WAL is a row of units, numbered from 0, and a batch is one or two of them.
 * Remote writes land in any order, until a flush or a message that was posted
 * after them takes effect.  The standby may be stopped by a signal, killed, lose
 * power, reconnect further back or be promoted, at any step and any number of
 * times.  The primary never finds out, and goes on as long as it can; one that
 * dies does a part of that, and so needs no steps of its own.
 *
 * Taken for granted: a checksum notices any change, and one field of the ring's
 * header changes durably and at once.  "make check-powercut" tests the latter.
 *
 * "check" sets the sizes and the fault, and runs the search.
 */

/* What must never happen.  These stay false, and only name an assertion. */
hidden byte undrained_wal_is_overwritten;
hidden byte acknowledged_wal_is_missing;
hidden byte wrong_wal_is_drained;
hidden byte old_primary_changes_the_ring;
hidden byte receive_queue_overflows;
hidden byte commits_stall;

#define NEVER(condition, name) assert(name || !(condition))

/* Mistakes that can be switched on, to show that the search finds them */
#define IGNORE_GRANT 1
#define GRANT_UNDRAINED_SPACE 2
#define NO_GRANT_AFTER_FULL_RING 3
#define ACKNOWLEDGE_BEFORE_FLUSH 4
#define ADVANCE_WITHOUT_FLUSH 5
#define REPORT_STOPPED_BEFORE_CUT_OFF 6
#define COLLECT_BEFORE_CUT_OFF 7
#define NO_COLLECTING_AT_STOP 8
#define NO_COLLECTING_AFTER_CRASH 9
#define NO_CHECKSUM_OF_WAL 10
#define NO_FLUSHED_IN_RECORD 11
#define ONE_SLOT_TOO_FEW 12
#define KEEP_STALE_RECORDS 13
#define CLEAR_RECORDS_WITHOUT_FLUSH 14
#define UNLIMITED_WAKE_UPS 15
#define WAIT_FOR_WAKE_UPS 16
#define REMOTE_FLUSH_SAVES_NOTHING 17

#define MAX_CAPACITY 6
#define MAX_WINDOW 2
#define MAX_SLOTS 4
#define MAX_REQUESTS 8

/* These do not change during a search. */
hidden byte fault;
hidden byte direct;		/* the method: direct write, or else "standby persists" */
hidden byte wal_end;	/* how much WAL the primary has; at most 7 */
hidden byte capacity;	/* of the standby's ring */
hidden byte window;		/* batches that may await their flush */
hidden byte patience;	/* B messages that may await their S */
hidden byte reconnects; /* may a second stream follow the first? */

#define SLOTS (2 * window - (fault == ONE_SLOT_TOO_FEW))

/* A record is three positions.  0 is one that is blank, or torn. */
#define RECORD(flushed, start, end) ((flushed) << 6 | (start) << 3 | (end))
#define FLUSHED(record) ((record) >> 6)
#define START(record) ((record) >> 3 & 7)
#define END(record) ((record) & 7)

#define UNIT(position) ((position) + 1)
#define BELOW(position) ((1 << (position)) - 1)
#define HOLDS(position) (cell[(position) % capacity] == UNIT(position))

/* The standby's ring as programs see it, and as a power cut is sure to leave it */
byte cell[MAX_CAPACITY], saved_cell[MAX_CAPACITY];
short slot[MAX_SLOTS], saved_slot[MAX_SLOTS];
byte drained, durable;
bool accepts_records;
byte in_pg_wal; /* the standby's files have all WAL below this */

/* The connection */
mtype = {FLUSH, BATCH};
typedef Request { mtype kind; byte start, end, slot_number };

bool connected;
byte unplaced;					  /* a bit for each unit that is on its way */
short unplaced_record[MAX_SLOTS]; /* likewise */
Request request[MAX_REQUESTS];	  /* posted, in order */
byte requests;
chan completions = [MAX_WINDOW] of {byte}; /* of flushes: the batch's end */
chan batches = [2] of {byte};			   /* B: end */
chan statuses = [2] of {byte, byte, bit};  /* S: grant, flush, whether it answers a B */

/* The sender */
byte grant, sent, flushed, notified, next_slot, unflushed, unanswered;
byte acknowledged; /* to clients, by this stream or an earlier one */

/* The standby */
mtype = {STOPPED, CLEARING, ACCEPTING, GRANTING, STREAMING, FLUSHING, ADVANCING, REPLYING,
		 MAKING_ROOM, CUTTING_OFF, COLLECTING, COLLECTED, PROMOTED};
mtype standby = STOPPED;
byte target;   /* where durable is about to move */
bool frozen;   /* by SIGSTOP */
bool streamed; /* only kept if there are no reconnections */

#define RECEIVING (standby == STREAMING || standby == FLUSHING || standby == ADVANCING || \
				   standby == REPLYING || standby == MAKING_ROOM || standby == GRANTING)
#define LIMIT ((fault == GRANT_UNDRAINED_SPACE -> durable : drained) + capacity)

/* Scratch: "j" is part of the state, for the loops that branch. */
hidden byte i, to, answers;
byte j;

inline acknowledge(position)
{
	acknowledged = (position > acknowledged -> position : acknowledged);
	NEVER(standby == PROMOTED && acknowledged > in_pg_wal, acknowledged_wal_is_missing)
}

inline flush_cells(from, until)
{
	for (i : from .. until - 1) { saved_cell[i % capacity] = cell[i % capacity] }
}

inline set_request(at, a_kind, a_start, an_end, a_slot)
{
	request[at].kind = a_kind;
	request[at].start = a_start;
	request[at].end = an_end;
	request[at].slot_number = a_slot
}

inline post(a_kind, a_start, an_end, a_slot)
{
	set_request(requests, a_kind, a_start, an_end, a_slot);
	requests++
}

/* rdma/sender.c */

#define MAY_SEND(length) \
	(connected && sent + length <= wal_end && \
	 (sent + length <= grant || (fault == IGNORE_GRANT && grant > 0)) && \
	 (direct -> unflushed < window : unanswered < patience) && \
	 (fault != WAIT_FOR_WAKE_UPS || unanswered < patience))

inline send(length)
{
	unplaced = unplaced | (BELOW(sent + length) - BELOW(sent));
	if
	:: direct ->
		unplaced_record[next_slot] =
			RECORD((fault == NO_FLUSHED_IN_RECORD -> 0 : flushed), sent, sent + length);
		post(FLUSH, sent, sent + length, next_slot);
		next_slot = (next_slot + 1) % SLOTS;
		unflushed++
	:: else ->
		post(BATCH, sent, sent + length, 0);
		unanswered++
	fi;
	sent = sent + length
}

proctype Sender()
{
end:
	do
	:: d_step { MAY_SEND(1) -> send(1) }
	:: d_step { MAY_SEND(2) -> send(2) }
	:: d_step {
		nempty(completions) ->
		completions?flushed;
		unflushed--;
		acknowledge(flushed)
	}
	:: d_step {
		connected && direct && notified < sent &&
		(unanswered < patience || fault == UNLIMITED_WAKE_UPS) ->
		post(BATCH, notified, sent, 0);
		notified = sent;
		unanswered++
	}
	:: d_step {
		nempty(statuses) ->
		statuses?grant, to, answers;
		unanswered = unanswered - answers;
		acknowledge(to)
	}
	od
}

/* The standby's RDMA adapter, which needs none of its processes */

inline place_unit(position)
{
	d_step {
		unplaced & 1 << position ->
		NEVER(standby == PROMOTED, old_primary_changes_the_ring);
		NEVER(position >= drained + capacity, undrained_wal_is_overwritten);
		cell[position % capacity] = UNIT(position);
		unplaced = unplaced - (1 << position)
	}
}

inline place_record(n)
{
	d_step {
		unplaced_record[n] != 0 ->
		NEVER(standby == PROMOTED, old_primary_changes_the_ring);
		slot[n] = unplaced_record[n];
		unplaced_record[n] = 0
	}
}

#define FIRST request[0]
#define FIRST_IS_DUE(a_kind) (FIRST.kind == a_kind && (unplaced & BELOW(FIRST.end)) == 0)

inline finish_request()
{
	for (i : 1 .. requests - 1) {
		set_request(i - 1, request[i].kind, request[i].start, request[i].end,
					request[i].slot_number)
	}
	requests--;
	set_request(requests, 0, 0, 0, 0)
}

proctype Adapter()
{
end:
	do
	:: place_unit(0) :: place_unit(1) :: place_unit(2) :: place_unit(3)
	:: place_unit(4) :: place_unit(5) :: place_unit(6)
	:: place_record(0) :: place_record(1) :: place_record(2) :: place_record(3)
	:: d_step {
		FIRST_IS_DUE(FLUSH) && unplaced_record[FIRST.slot_number] == 0 ->
		if
		:: fault == REMOTE_FLUSH_SAVES_NOTHING
		:: else ->
			flush_cells(FIRST.start, FIRST.end);
			saved_slot[FIRST.slot_number] = slot[FIRST.slot_number]
		fi;
		completions!FIRST.end;
		finish_request()
	}
	:: d_step { FIRST_IS_DUE(FLUSH) && fault == ACKNOWLEDGE_BEFORE_FLUSH -> acknowledge(FIRST.end) }
	:: d_step {
		FIRST_IS_DUE(BATCH) ->
		NEVER(len(batches) == patience, receive_queue_overflows);
		batches!FIRST.end;
		finish_request()
	}
	od
}

/* core/ring/drain.c */

inline drain_unit()
{
	NEVER(!HOLDS(drained), wrong_wal_is_drained);
	drained++;
	in_pg_wal = (drained > in_pg_wal -> drained : in_pg_wal)
}

proctype Drainer()
{
end:
	do
	:: d_step { drained < durable -> drain_unit() }
	od
}

/* core/ring/records.c: set "target" to where the WAL in the ring ends. */
inline follow_records()
{
	target = durable;
	for (i : 0 .. SLOTS - 1) {
		target = (accepts_records && FLUSHED(slot[i]) > target && FLUSHED(slot[i]) <= LIMIT
				  -> FLUSHED(slot[i]) : target)
	}
	i = 0;
	do
	:: i == SLOTS -> break
	:: i < SLOTS ->
		to = END(slot[i]);
		if
		:: accepts_records && START(slot[i]) == target && to > target && to <= LIMIT &&
		   (HOLDS(target) && HOLDS(to - 1) || fault == NO_CHECKSUM_OF_WAL) ->
			target = to;
			i = 0
		:: else -> i++
		fi
	od;
	skip
}

/* rdma/receiver.c, and its callers in the walreceiver */

inline flush_to_target()
{
	if
	:: fault == ADVANCE_WITHOUT_FLUSH
	:: else -> flush_cells(durable, target)
	fi;
	skip
}

inline advance()
{
	durable = target;
	target = 0
}

/*
 * What has not landed never will, though a record may have landed in part.
 * Completions and statuses that have left still reach the sender.
 */
inline cut_off()
{
	for (j : 0 .. MAX_SLOTS - 1) {
		if
		:: unplaced_record[j] != 0 -> slot[j] = 0
		:: true
		fi;
		unplaced_record[j] = 0
	}
	j = 0;
	d_step {
		do
		:: requests > 0 -> finish_request()
		:: nempty(batches) -> batches?_
		:: requests == 0 && empty(batches) -> break
		od;
		connected = false;
		unplaced = 0;
		sent = 0; notified = 0; next_slot = 0; grant = 0; flushed = 0
	}
}

/* A stream may start anywhere in the WAL that the standby already has. */
inline connect()
{
	cut_off();
	select (target : 0 .. in_pg_wal);
	accepts_records = false;
	d_step {
		do
		:: nempty(completions) -> completions?_
		:: nempty(statuses) -> statuses?_, _, _
		:: empty(completions) && empty(statuses) -> break
		od;
		advance();
		drained = durable; sent = durable; flushed = durable; notified = durable;
		unflushed = 0; unanswered = 0;
		connected = true;
		streamed = !reconnects;
		standby = (direct -> CLEARING : GRANTING)
	}
}

#define AT(step) (standby == step && !frozen)

proctype Receiver()
{
end:
	do
	:: d_step {
		AT(CLEARING) ->
		for (i : 0 .. MAX_SLOTS - 1) {
			slot[i] = (fault == KEEP_STALE_RECORDS -> slot[i] : 0);
			saved_slot[i] = (fault == CLEAR_RECORDS_WITHOUT_FLUSH -> saved_slot[i] : slot[i])
		}
		standby = ACCEPTING
	}
	:: d_step { AT(ACCEPTING) -> accepts_records = true; standby = GRANTING }
	:: d_step { AT(GRANTING) && nfull(statuses) -> statuses!LIMIT, durable, 0; standby = STREAMING }
	:: d_step {
		AT(STREAMING) && nempty(batches) ->
		batches?target;
		if
		:: fault == ACKNOWLEDGE_BEFORE_FLUSH && !direct -> acknowledge(target)
		:: else
		fi;
		standby = FLUSHING
	}
	:: d_step { AT(FLUSHING) -> flush_to_target(); standby = ADVANCING }
	:: d_step { AT(ADVANCING) -> advance(); standby = REPLYING }
	:: d_step {
		AT(REPLYING) && nfull(statuses) ->
		statuses!LIMIT, durable, 1;
		standby = (durable == LIMIT && fault != NO_GRANT_AFTER_FULL_RING -> MAKING_ROOM : STREAMING)
	}
	:: d_step { AT(MAKING_ROOM) && durable < LIMIT -> standby = GRANTING }
	:: atomic {
		AT(CUTTING_OFF) ->
		if
		:: fault == REPORT_STOPPED_BEFORE_CUT_OFF || fault == COLLECT_BEFORE_CUT_OFF
		:: else -> cut_off()
		fi;
		standby = (fault == NO_COLLECTING_AT_STOP -> STOPPED : COLLECTING)
	}
	:: d_step { AT(COLLECTING) -> follow_records(); flush_to_target(); standby = COLLECTED }
	:: atomic {
		AT(COLLECTED) ->
		advance();
		if
		:: fault == COLLECT_BEFORE_CUT_OFF -> cut_off()
		:: else
		fi;
		standby = STOPPED
	}
	od
}

/* What befalls the standby */

/* The kernel destroys the connection of a process that dies. */
inline crash()
{
	cut_off();
	target = 0;
	standby = (fault == NO_COLLECTING_AFTER_CRASH -> STOPPED : COLLECTING)
}

inline lose_caches()
{
	for (j : 0 .. capacity - 1) {
		if
		:: cell[j] != saved_cell[j] -> cell[j] = saved_cell[j]
		:: saved_cell[j] = cell[j]
		fi
	}
	for (j : 0 .. MAX_SLOTS - 1) {
		if
		:: slot[j] != saved_slot[j] -> slot[j] = saved_slot[j]
		:: slot[j] != saved_slot[j] -> slot[j] = 0; saved_slot[j] = 0
		:: saved_slot[j] = slot[j]
		fi
	}
	j = 0
}

#define IS_IDLE (standby == STOPPED && drained == durable)

proctype Fate()
{
end:
	do
	:: atomic { IS_IDLE && !streamed -> connect() }
	:: d_step { RECEIVING -> target = 0; standby = CUTTING_OFF }
	:: atomic { standby != PROMOTED -> crash() }
	:: atomic { standby != PROMOTED -> crash(); lose_caches() }
	:: d_step {
		IS_IDLE ->
		accepts_records = false;
		standby = PROMOTED;
		NEVER(acknowledged > in_pg_wal, acknowledged_wal_is_missing)
	}

	/*
	 * Or nothing more does.  A stopped process is only a slow one, except that
	 * direct write must use up the grant without it.
	 */
	:: atomic {
		standby == STREAMING ->
		if
		:: direct -> frozen = true
		:: true
		fi;
		break
	}
	od;
	timeout;
	NEVER(acknowledged < wal_end && !(frozen && acknowledged >= grant), commits_stall)
}

init
{
	atomic {
		c_code {
			fault = atoi(getenv("FAULT"));
			direct = atoi(getenv("DIRECT"));
			wal_end = atoi(getenv("WAL_END"));
			capacity = atoi(getenv("CAPACITY"));
			window = atoi(getenv("WINDOW"));
			patience = atoi(getenv("PATIENCE"));
			reconnects = atoi(getenv("RECONNECTS"));
		};
		run Sender(); run Adapter(); run Drainer(); run Receiver(); run Fate()
	}
}
