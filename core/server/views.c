/*
 * views.c
 *	  nvwal's views, which the parser expands.
 *
 * They cannot be in the catalogs.  A data directory has to stay a stock one, a
 * stock cluster gains a ring by a restart alone, and the standby of a stock
 * primary cannot create anything.  So when a query reads from one of these
 * names and no such relation exists, it gets a subquery over nvwal_status.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "core/server/hooks.h"
#include "nodes/makefuncs.h"
#include "nodes/parsenodes.h"
#include "parser/parser.h"
#include "storage/lockdefs.h"

typedef struct View
{
	const char *name;
	const char *columns;
} View;

/* status.c supplies the values. */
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
