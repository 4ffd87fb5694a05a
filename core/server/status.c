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
#include "core/ring/forgotten.h"
#include "core/ring/header.h"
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
append_number(StringInfo json, const char *name, uint64 value)
{
	append_name(json, name);
	appendStringInfo(json, UINT64_FORMAT, value);
}

static void
append_lsn(StringInfo json, const char *name, XLogRecPtr value)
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
append_time(StringInfo json, const char *name, TimestampTz value)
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
	return connection->rdma ? "rdma" : "tcp";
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

	appendStringInfoChar(json, '{');
	append_text(json, "path", if_privileged(ring->medium.path));
	append_text(json, "medium", NvwalMediumName(&ring->medium));
	append_text(json, "mode", nvwal_insert_mode_options[nvwal_insert_mode].name);
	append_number(json, "size", ring->capacity);
	append_number(json, "timeline", NvwalRingTimeline(ring));
	append_lsn(json, "durable", durable);
	append_lsn(json, "drained", Min(drained, durable));
	append_number(json, "ring_full_waits", pg_atomic_read_u64(&NvwalCtl->ring_full_waits));
	append_text(json, "transport", transport_name(&incoming));
	append_time(json, "last_drain_time",
				(TimestampTz) pg_atomic_read_u64(&NvwalCtl->last_drain_time));
	append_bool(json, "drain_failing", trouble.failing);
	append_text(json, "last_drain_error", if_privileged(trouble.message));
	append_time(json, "last_drain_error_time", trouble.time);
	append_bool(json, "missing", NvwalRingIsMissing());
	appendStringInfoChar(json, '}');
}

static void
append_connection(StringInfo json, const NvwalConnection *connection)
{
	const NvwalRdmaStats *stats = &connection->stats;
	const char *method = stats->direct_write ? "direct_write" : "standby_persists";

	appendStringInfoString(json, json->data[json->len - 1] == '[' ? "{" : ", {");
	append_number(json, "pid", connection->pid);
	append_text(json, "direction", connection->sending ? "send" : "receive");
	append_text(json, "transport", transport_name(connection));
	append_text(json, "rdma_method", connection->rdma ? method : NULL);
	append_number(json, "wal_bytes", stats->wal_bytes);
	append_number(json, "rdma_batches", stats->batches);
	append_number(json, "rdma_acks", stats->acks);
	append_text(json, "fallback_reason", if_privileged(connection->fallback_reason));
	append_number(json, "rdma_writes", stats->requests.writes);
	append_number(json, "rdma_flushes", stats->requests.flushes);
	append_number(json, "rdma_sends", stats->requests.sends);
	append_number(json, "rdma_completions", stats->requests.completions);
	appendStringInfoChar(json, '}');
}

/* One array of rows for each view, under the view's name; then what nvwalctl refill asks a source.
 */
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
	append_lsn(&json, "received",
			   NvwalEnabled && RecoveryInProgress() ? NvwalLastReceived() : InvalidXLogRecPtr);
	append_bool(&json, "was_stranded", NvwalCtl->was_stranded);
	append_bool(&json, "forgotten", NvwalHasForgotten(XLOGDIR));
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
	const char *columns;
} View;

static const View views[] = {
	{"pg_stat_nvwal",
	 "path pg_catalog.text, medium pg_catalog.text, mode pg_catalog.text, size bigint, "
	 "timeline bigint, durable pg_catalog.pg_lsn, drained pg_catalog.pg_lsn, "
	 "ring_full_waits bigint, transport pg_catalog.text, "
	 "last_drain_time pg_catalog.timestamptz, drain_failing boolean, "
	 "last_drain_error pg_catalog.text, last_drain_error_time pg_catalog.timestamptz, "
	 "missing boolean"},
	{"pg_stat_nvwal_connections",
	 "pid integer, direction pg_catalog.text, transport pg_catalog.text, "
	 "rdma_method pg_catalog.text, wal_bytes bigint, rdma_batches bigint, rdma_acks bigint, "
	 "fallback_reason pg_catalog.text, rdma_writes bigint, rdma_flushes bigint, "
	 "rdma_sends bigint, rdma_completions bigint"},
};

static Node *
make_subquery(const View *view, Alias *alias)
{
	char *query = psprintf("SELECT * FROM pg_catalog.json_to_recordset("
						   "pg_catalog.json_object_field("
						   "pg_catalog.current_setting('nvwal_status')::json, '%s')) AS t(%s)",
						   view->name, view->columns);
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
