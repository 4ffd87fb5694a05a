/*
 * status.c
 *	  nvwal's views, and the setting nvwal_status, which has their rows as JSON.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid_d.h"
#include "catalog/pg_type_d.h"
#include "core/ring/header.h"
#include "core/ring/marker.h"
#include "core/server/connections.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/parsenodes.h"
#include "parser/parser.h"
#include "storage/lockdefs.h"
#include "utils/acl.h"
#include "utils/json.h"
#include "utils/timestamp.h"

/* The views' columns.  Each value is an expression in append_ring() or append_connection(). */
#define RING_COLUMNS(COLUMN) \
	COLUMN(path, text, if_privileged(ring->medium.path)) \
	COLUMN(medium, text, NvwalMediumName(&ring->medium)) \
	COLUMN(mode, text, nvwal_insert_mode_options[nvwal_insert_mode].name) \
	COLUMN(size, int8, ring->capacity) \
	COLUMN(timeline, int8, NvwalRingTimeline(ring)) \
	COLUMN(durable, pg_lsn, durable) \
	COLUMN(drained, pg_lsn, Min(drained, durable)) \
	COLUMN(ring_full_waits, int8, pg_atomic_read_u64(&NvwalCtl->ring_full_waits)) \
	COLUMN(transport, text, transport_name(&incoming)) \
	COLUMN(last_drain_time, timestamptz, (int64) pg_atomic_read_u64(&NvwalCtl->last_drain_time)) \
	COLUMN(drain_failing, bool, trouble.failing) \
	COLUMN(last_drain_error, text, if_privileged(trouble.message)) \
	COLUMN(last_drain_error_time, timestamptz, trouble.time) \
	COLUMN(missing, bool, NvwalRingIsMissing()) \
	COLUMN(at_risk_bytes, int8, at_risk) \
	COLUMN(at_risk_since, timestamptz, at_risk > 0 ? GetCurrentTimestamp() - age : 0) \
	COLUMN(exposed, bool, NvwalCtl->marker_exposed) \
	COLUMN(forgotten, bool, NvwalHasForgotten(XLOGDIR)) \
	COLUMN(may_lead, bool, NvwalMayLead(XLOGDIR)) \
	COLUMN(persistence, text, NvwalPersistenceName(&platform)) \
	COLUMN(persistence_reason, text, platform.reason)

#define CONNECTION_COLUMNS(COLUMN) \
	COLUMN(pid, int4, connection->pid) \
	COLUMN(direction, text, connection->sending ? "send" : "receive") \
	COLUMN(transport, text, transport_name(connection)) \
	COLUMN(rdma_method, text, connection->transport == NVWAL_TRANSPORT_RDMA ? method : NULL) \
	COLUMN(wal_bytes, int8, stats->wal_bytes) \
	COLUMN(rdma_batches, int8, stats->batches) \
	COLUMN(rdma_acks, int8, stats->acks) \
	COLUMN(fallback_reason, text, if_privileged(connection->fallback_reason)) \
	COLUMN(rdma_writes, int8, stats->requests.writes) \
	COLUMN(rdma_flushes, int8, stats->requests.flushes) \
	COLUMN(rdma_sends, int8, stats->requests.sends) \
	COLUMN(rdma_completions, int8, stats->requests.completions) \
	COLUMN(rdma_library, text, stats->library ? NvwalLibraryNames[stats->library] : NULL)

#define AS_JSON(name, type, value) append_##type(json, #name, value);
#define AS_SQL(name, type, value) ", " #name " pg_catalog." #type

static void
append_name(StringInfo json, const char *name)
{
	appendStringInfo(json, "%s\"%s\": ", json->data[json->len - 1] == '{' ? "" : ", ", name);
}

/* A NULL or empty value is null. */
static void
append_text(StringInfo json, const char *name, const char *value)
{
	append_name(json, name);
	if (value == NULL || value[0] == '\0')
		appendStringInfoString(json, "null");
	else
		escape_json(json, value);
}

static void
append_int8(StringInfo json, const char *name, uint64 value)
{
	append_name(json, name);
	appendStringInfo(json, UINT64_FORMAT, value);
}

#define append_int4 append_int8

static void
append_pg_lsn(StringInfo json, const char *name, XLogRecPtr value)
{
	append_text(json, name,
				XLogRecPtrIsInvalid(value) ? NULL : psprintf("%X/%X", LSN_FORMAT_ARGS(value)));
}

static void
append_bool(StringInfo json, const char *name, bool value)
{
	append_name(json, name);
	appendStringInfoString(json, value ? "true" : "false");
}

static void
append_timestamptz(StringInfo json, const char *name, TimestampTz value)
{
	append_text(json, name,
				value == 0
					? NULL
					: JsonEncodeDateTime(NULL, TimestampTzGetDatum(value), TIMESTAMPTZOID, NULL));
}

static const char *
transport_name(const NvwalConnection *connection)
{
	if (connection->pid == 0)
		return NULL;
	return nvwal_transport_options[connection->transport].name;
}

/* Paths, and messages that may hold them, are as private as data_directory. */
static const char *
if_privileged(const char *text)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_SETTINGS) ? text : NULL;
}

static void
append_ring(StringInfo json)
{
	const NvwalRing *ring = &NvwalServerRing;
	NvwalConnection incoming = NvwalConnectionGet(0);
	XLogRecPtr drained = NvwalRingDrained(ring);
	XLogRecPtr durable = NvwalRingDurable(ring);
	NvwalTrouble trouble = NvwalReadTrouble(ring);
	NvwalPlatform platform = NvwalCtl->platform;
	int64 age;
	uint64 at_risk = NvwalWindowSize(ring, &age);

	appendStringInfoChar(json, '{');
	RING_COLUMNS(AS_JSON);
	appendStringInfoChar(json, '}');
}

static void
append_connection(StringInfo json, const NvwalConnection *connection)
{
	const NvwalStreamStats *stats = &connection->stats;
	const char *method = stats->direct_write ? "direct_write" : "standby_persists";

	appendStringInfoString(json, json->data[json->len - 1] == '[' ? "{" : ", {");
	CONNECTION_COLUMNS(AS_JSON);
	appendStringInfoChar(json, '}');
}

/* An array of rows under each view's name; then what nvwalctl refill asks of a source. */
const char *
show_nvwal_status(void)
{
	StringInfoData json;

	/* "postgres -C" and "--describe-config" have no shared memory. */
	if (NvwalCtl == NULL || !IsNormalProcessingMode())
		return "";

	initStringInfo(&json);
	appendStringInfoString(&json, "{\"pg_stat_nvwal\": [");
	if (NvwalEnabled)
		append_ring(&json);
	appendStringInfoString(&json, "], \"pg_stat_nvwal_connections\": [");
	for (int i = 0; i < NvwalConnectionSlots(); i++)
	{
		NvwalConnection connection = NvwalConnectionGet(i);

		if (connection.pid != 0)
			append_connection(&json, &connection);
	}
	appendStringInfoChar(&json, ']');
	append_pg_lsn(&json, "received",
				  NvwalEnabled && RecoveryInProgress() ? NvwalLastReceived() : InvalidXLogRecPtr);
	append_bool(&json, "was_stranded", NvwalCtl->was_stranded);
	append_bool(&json, "forgotten", NvwalHasForgotten(XLOGDIR));
	append_bool(&json, "may_lead", NvwalMayLead(XLOGDIR));
	appendStringInfoChar(&json, '}');
	return json.data;
}

/*
 * The views, which the parser expands
 *
 * They cannot be in the catalogs.  A data directory has to stay a stock one, a
 * stock cluster gains a ring by a restart alone, and the standby of a stock
 * primary cannot create anything.  So when a query reads from one of these
 * names and no such relation exists, it gets a subquery over nvwal_status.
 */

typedef struct View
{
	const char *name;
	const char *columns; /* with a comma before each */
} View;

static const View views[] = {
	{"pg_stat_nvwal", RING_COLUMNS(AS_SQL)},
	{"pg_stat_nvwal_connections", CONNECTION_COLUMNS(AS_SQL)},
};

static Node *
make_subquery(const View *view, Alias *alias)
{
	char *query = psprintf("SELECT * FROM pg_catalog.json_to_recordset("
						   "pg_catalog.json_object_field("
						   "pg_catalog.current_setting('nvwal_status')::json, '%s')) AS t(%s)",
						   view->name, view->columns + strlen(","));
	RawStmt *statement = linitial_node(RawStmt, raw_parser(query, RAW_PARSE_DEFAULT));
	RangeSubselect *subquery = makeNode(RangeSubselect);

	/* The round trip drops the locations, which are not in the user's text. */
	subquery->subquery = stringToNode(nodeToString(statement->stmt));
	subquery->alias = alias != NULL ? alias : makeAlias(view->name, NIL);
	return (Node *) subquery;
}

/* Returns the FROM item that replaces "relation", or NULL to leave it alone. */
Node *
NvwalExpandView(const RangeVar *relation)
{
	for (size_t i = 0; i < lengthof(views); i++)
	{
		if (strcmp(relation->relname, views[i].name) == 0 &&
			(relation->schemaname == NULL || strcmp(relation->schemaname, "pg_catalog") == 0) &&
			!OidIsValid(RangeVarGetRelid(relation, NoLock, true)))
			return make_subquery(&views[i], relation->alias);
	}
	return NULL;
}
