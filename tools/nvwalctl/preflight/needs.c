/*
 * needs.c
 *	  What a cluster's catalogs need of the server that runs them.
 *
 * Each need is a query for the running server.  A row of it names an object, and
 * gives the statements that try what that object needs; see Probe().  The server
 * quotes whatever it puts into them.
 */
#include "postgres_fe.h"

#include "access/transam.h"
#include "tools/nvwalctl/preflight/preflight.h"

#define FIRST_USER_OID CppAsString2(FirstNormalObjectId)

typedef struct Need
{
	const char *name;
	Severity severity;
	const char *met; /* what to say if nothing of this name is wrong */
	const char *remedy;
	const char *query;
} Need;

/* A database may have search paths of its own. */
#define WITH_SETTING(name) "format('SET LOCAL " name " = %L;', current_setting('" name "'))"

/* Creating a C function loads its library, and looks for its symbol. */
#define LOAD_FUNCTIONS \
	WITH_SETTING("dynamic_library_path") \
	" || string_agg(format('CREATE OR REPLACE FUNCTION probe() RETURNS void LANGUAGE c AS %L, %L;'," \
	"  probin, prosrc), '' ORDER BY prosrc) || 'SELECT NULL'"

#define IS_HANDLER_LIBRARY \
	"probin IN (SELECT h.probin FROM pg_language JOIN pg_proc h ON h.oid = lanplcallfoid" \
	"  WHERE h.probin IS NOT NULL)"

#define FUNCTIONS_QUERY \
	"SELECT format('library \"%s\" of %s', probin, coalesce(min('extension \"' || extname || '\"')," \
	"  min('function ' || p.oid::regprocedure))), " LOAD_FUNCTIONS " FROM pg_proc p" \
	"  LEFT JOIN pg_depend d ON (classid, objid, deptype) = ('pg_proc'::regclass, p.oid, 'e')" \
	"  LEFT JOIN pg_extension e ON e.oid = refobjid" \
	" WHERE p.oid >= " FIRST_USER_OID " AND probin IS NOT NULL AND NOT " IS_HANDLER_LIBRARY \
	" GROUP BY probin ORDER BY probin"

#define LANGUAGES_QUERY \
	"SELECT format('language \"%s\"', lanname), " LOAD_FUNCTIONS " FROM pg_language, pg_proc" \
	" WHERE probin = (SELECT probin FROM pg_proc WHERE oid = lanplcallfoid)" \
	" GROUP BY lanname ORDER BY lanname"

#define EXTENSIONS_QUERY \
	"SELECT format('extension \"%s\"', extname), " WITH_SETTING( \
		"extension_control_path") " || format($$SELECT 'this server has no control file for it'" \
								  "  WHERE %L NOT IN (SELECT name FROM pg_available_extensions)$$, extname)" \
								  " FROM pg_extension ORDER BY extname"

/*
 * Any use of a type that is made of xml begins with a column, a domain, a function
 * or an expression that has xml or xml[] itself.  Their OIDs are 142 and 143.
 */
#define XML_QUERY \
	"WITH uses (catalog, object, part) AS (" \
	"  SELECT 'pg_class'::regclass, attrelid, attnum FROM pg_attribute WHERE atttypid IN (142, 143)" \
	"  UNION ALL SELECT tableoid, oid, 0 FROM pg_type WHERE typbasetype IN (142, 143)" \
	"  UNION ALL SELECT tableoid, oid, 0 FROM pg_proc" \
	"   WHERE coalesce(proallargtypes, proargtypes::oid[]) || prorettype && '{142,143}'" \
	"  UNION ALL SELECT tableoid, oid, 0 FROM (" \
	"   SELECT tableoid, oid, ev_action FROM pg_rewrite" \
	"   UNION ALL SELECT tableoid, oid, adbin FROM pg_attrdef" \
	"   UNION ALL SELECT tableoid, oid, conbin FROM pg_constraint" \
	"   UNION ALL SELECT tableoid, oid, prosqlbody FROM pg_proc" \
	"   UNION ALL SELECT 'pg_class'::regclass, indexrelid, indexprs FROM pg_index" \
	"  ) AS expressions (tableoid, oid, tree)" \
	"   WHERE oid >= " FIRST_USER_OID " AND tree::text ~ '[{]XMLEXPR |type 14[23] ')" \
	"SELECT pg_describe_object(catalog, object, part) ||" \
	"  coalesce(' and ' || nullif(count(*) OVER () - 1, 0) || ' more', '')," \
	"  $$SELECT NULL WHERE '<a/>'::xml IS NULL$$" \
	" FROM uses WHERE object >= " FIRST_USER_OID " ORDER BY part = 0, object, part LIMIT 1"

/*
 * A dictionary reads its files when it is first used.  The one that a thesaurus
 * builds on has a row of its own, and is not in the scratch cluster.
 */
#define DICTIONARIES_QUERY \
	"WITH functions AS NOT MATERIALIZED (SELECT oid, CASE WHEN probin IS NULL" \
	"  THEN format('internal AS %L', prosrc) ELSE format('c AS %L, %L', probin, prosrc) END AS body" \
	"  FROM pg_proc)" \
	"SELECT format('dictionary %s', d.oid::regdictionary), " WITH_SETTING( \
		"dynamic_library_path") " || format($$CREATE FUNCTION init(internal) RETURNS internal LANGUAGE %s;" \
								"  CREATE FUNCTION lexize(internal, internal, internal, internal) RETURNS internal LANGUAGE %s;" \
								"  CREATE TEXT SEARCH TEMPLATE probe (init = init, lexize = lexize);" \
								"  CREATE TEXT SEARCH DICTIONARY probe (template = probe%s);" \
								"  SELECT left(ts_lexize('probe', 'a')::text, 0)$$, i.body, l.body," \
								"  ', ' || CASE WHEN tmplinit <> 'thesaurus_init'::regproc THEN dictinitoption" \
								"   ELSE regexp_replace(dictinitoption, $$(^|, )dictionary = E?'([^']|'')*'$$," \
								"    $$\\1dictionary = 'simple'$$) END)" \
								" FROM pg_ts_dict d JOIN pg_ts_template t ON t.oid = dicttemplate" \
								"  JOIN functions i ON i.oid = tmplinit JOIN functions l ON l.oid = tmpllexize" \
								" ORDER BY dictname"

/*
 * The database's own collation, and those that something uses.  CREATE COLLATION
 * would refuse a locale of another encoding, so a row is changed by hand.
 */
#define COLLATIONS_QUERY(condition) \
	"SELECT object, format($$UPDATE pg_collation SET collprovider = %L, collcollate = %L," \
	"   colllocale = %L WHERE collname = 'ucs_basic';" \
	"  SELECT concat('its version is ', %4$L, ', and this server has ', coalesce(ours, 'none'))" \
	"  FROM pg_collation_actual_version('ucs_basic'::regcollation) AS ours" \
	"  WHERE ours IS DISTINCT FROM %4$L$$, provider, libc, locale, recorded)" \
	" FROM (SELECT 'the default collation', datlocprovider, datcollate, datlocale, datcollversion," \
	"   pg_database_collation_actual_version(oid) FROM pg_database WHERE datname = current_database()" \
	"  UNION ALL SELECT 'collation ' || oid::regcollation, collprovider, collcollate, colllocale," \
	"   collversion, pg_collation_actual_version(oid) FROM pg_collation" \
	"   WHERE oid IN (SELECT refobjid FROM pg_depend WHERE refclassid = 'pg_collation'::regclass)" \
	" ) AS collations (object, provider, libc, locale, recorded, actual)" \
	" WHERE recorded IS NOT NULL AND " condition " ORDER BY 1"

/* A later minor release may keep something there that stored values refer to, as pg_attver is. */
#define COLUMN_OPTIONS_QUERY \
	"SELECT format('option \"%s\" of %s', option_name," \
	"  min(pg_describe_object('pg_class'::regclass, attrelid, attnum)))," \
	"  format('CREATE TABLE probe (a int); ALTER TABLE probe ALTER a SET (%I = %L); SELECT NULL'," \
	"   option_name, min(option_value))" \
	" FROM pg_attribute, pg_options_to_table(attoptions) GROUP BY option_name ORDER BY option_name"

static const Need database_needs[] = {
	{"extensions", FINDING_PROBLEM, "each has its control file", INSTALL_REMEDY, EXTENSIONS_QUERY},
	{"languages", FINDING_PROBLEM, "each procedural language loads", INSTALL_REMEDY,
	 LANGUAGES_QUERY},
	{"functions", FINDING_PROBLEM, "each C function loads",
	 INSTALL_REMEDY "  If the running server cannot load it either, drop it.", FUNCTIONS_QUERY},
	{"xml", FINDING_PROBLEM, "this server has XML, or no definition uses it",
	 "Use nvwal's package, which is built with libxml.", XML_QUERY},
	{"columns", FINDING_PROBLEM, "this server knows their options",
	 "Use an nvwal of the running server's minor release or later.", COLUMN_OPTIONS_QUERY},
	{"dictionaries", FINDING_PROBLEM, "each text search dictionary loads",
	 "Copy its files into tsearch_data, in the folder that this install's \"pg_config --sharedir\" names.",
	 DICTIONARIES_QUERY},
	{"collations", FINDING_PROBLEM, "each that is in use keeps its version",
	 "Indexes could give wrong answers.  Build nvwal with the running server's ICU and C library; "
	 "or, right after the move, REINDEX what uses it and refresh its version.",
	 COLLATIONS_QUERY("recorded = actual")},
	{"collations", FINDING_WARNING, NULL,
	 "The running server does not have that version either.  REINDEX what uses it, and refresh its version.",
	 COLLATIONS_QUERY("recorded IS DISTINCT FROM actual")},
};

#define ROLE_SETTINGS \
	"(SELECT option_name AS name, option_value AS value," \
	"  coalesce(nullif(concat_ws(' in ', 'role \"' || rolname || '\"'," \
	"   'database \"' || datname || '\"'), ''), 'all roles') AS place" \
	" FROM pg_db_role_setting CROSS JOIN pg_options_to_table(setconfig)" \
	"  LEFT JOIN pg_roles r ON r.oid = setrole LEFT JOIN pg_database d ON d.oid = setdatabase) AS s"

/* ALTER ROLE does not mind that a value names an object which the scratch cluster lacks. */
#define ROLE_SETTINGS_QUERY \
	"SELECT format('%s of %s', name, place)," \
	"  format('ALTER ROLE CURRENT_USER SET %I = %L; SELECT NULL', name, value)" \
	" FROM " ROLE_SETTINGS " WHERE strpos(name, '.') = 0 ORDER BY 1"

/*
 * A server that knows output_plugin_libraries has let the plugin in, perhaps for one
 * role.  An older one has not been asked, so the files' value must allow it.
 */
#define SLOTS_QUERY \
	"SELECT format('plugin \"%s\" of slot \"%s\"', plugin, slot_name), concat(" \
	"  CASE WHEN current_setting('output_plugin_libraries', true) IS NOT NULL" \
	"   THEN format('SET LOCAL output_plugin_libraries = %L;', plugin) END," \
	"  format($$SELECT pg_drop_replication_slot(slot_name)" \
	"   FROM pg_create_logical_replication_slot('probe', %L, true)$$, plugin))" \
	" FROM pg_replication_slots WHERE plugin IS NOT NULL ORDER BY slot_name"

static const Need cluster_needs[] = {
	{"role_settings", FINDING_PROBLEM, "this server accepts those of roles and databases",
	 "Change or reset it with ALTER ROLE or ALTER DATABASE.", ROLE_SETTINGS_QUERY},
	{"slots", FINDING_PROBLEM, "each logical slot's output plugin loads",
	 INSTALL_REMEDY "  Or drop the slot.", SLOTS_QUERY},
	{"jit", FINDING_WARNING, "this server has it, or the running one does not use it",
	 "Long queries may be slower.  nvwal's package has JIT.",
	 "SELECT 'compiling of queries', $$SELECT 'the running server has it, and this one does not'"
	 "  WHERE NOT pg_jit_available()$$ WHERE pg_jit_available()"},
};

/* Most databases of a cluster need the same things, which are tried once. */
static const char *
probe_or_recall(const char *statements)
{
	static NvwalConfig answers;

	for (int i = 0; i < answers.count; i++)
	{
		if (strcmp(answers.settings[i].name, statements) == 0)
			return answers.settings[i].value;
	}
	NvwalAddToConfig(&answers,
					 &(NvwalSetting){.name = pg_strdup(statements), .value = Probe(statements)});
	return answers.settings[answers.count - 1].value;
}

/* "database" is NULL for a need of the whole cluster. */
static void
check_need(PGconn *connection, const Need *need, const char *database)
{
	PGresult *rows =
		Ask(connection, need->name, database != NULL ? database : "the server", need->query);

	for (int row = 0; row < PQntuples(rows); row++)
	{
		const char *failure = probe_or_recall(PQgetvalue(rows, row, 1));

		if (failure != NULL)
			Finding(need->name, need->severity, need->remedy, "%s%s%s: %s",
					PQgetvalue(rows, row, 0), database != NULL ? " in " : "",
					database != NULL ? database : "", failure);
	}
	PQclear(rows);
}

static void
report_met(const Need *needs, size_t count)
{
	for (size_t i = 0; i < count; i++)
	{
		if (!HasFinding(needs[i].name))
			Finding(needs[i].name, FINDING_OK, NULL, "%s", needs[i].met);
	}
}

void
CheckClusterNeeds(PGconn *connection)
{
	PGresult *lists = Ask(
		connection, "preload", "the server",
		"SELECT name, value, min(place) || coalesce(' and ' || nullif(count(*) - 1, 0) || ' more', '')"
		" FROM " ROLE_SETTINGS
		" WHERE name IN ('session_preload_libraries', 'local_preload_libraries')"
		" GROUP BY 1, 2 ORDER BY 1, 2");

	for (int row = 0; row < PQntuples(lists); row++)
		CheckLibraryList(PQgetvalue(lists, row, 0), PQgetvalue(lists, row, 1),
						 PQgetvalue(lists, row, 2));
	PQclear(lists);
	for (size_t i = 0; i < lengthof(cluster_needs); i++)
		check_need(connection, &cluster_needs[i], NULL);
	report_met(cluster_needs, lengthof(cluster_needs));
}

void
CheckDatabaseNeeds(PGconn *connection)
{
	for (size_t i = 0; i < lengthof(database_needs); i++)
		check_need(connection, &database_needs[i], psprintf("database \"%s\"", PQdb(connection)));
}

/* After the last database */
void
ReportNeedsMet(void)
{
	report_met(database_needs, lengthof(database_needs));
}
