/*
 * status.c
 *	  The value of nvwal_status: the rows of nvwal's views, as JSON.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "catalog/pg_authid_d.h"
#include "catalog/pg_type_d.h"
#include "core/ring/forgotten.h"
#include "core/ring/trouble.h"
#include "core/server/connections.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "miscadmin.h"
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
