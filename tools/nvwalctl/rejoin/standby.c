/*
 * standby.c
 *	  What makes a server a standby: its name, its slot and its settings.
 */
#include "postgres_fe.h"

#include <limits.h>
#include <unistd.h>

#include "common/logging.h"
#include "core/frontend/settings.h"
#include "fe_utils/recovery_gen.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/rejoin/rejoin.h"
#include "tools/nvwalctl/steps.h"

static const char *
setting_or_null(const Directory *directory, const char *name)
{
	const char *value = NvwalConfigValue(&directory->config, name);

	return value[0] != '\0' ? value : NULL;
}

/* The primary's synchronous_standby_names may know the server by the name that it had. */
static const char *
default_name(const Arguments *arguments, const Directory *directory)
{
	static char host[HOST_NAME_MAX + 1];
	PQconninfoOption *options =
		PQconninfoParse(NvwalConfigValue(&directory->config, "primary_conninfo"), NULL);
	const char *former = options != NULL ? OptionValue(options, "application_name") : NULL;

	if (former != NULL)
		return former;
	if (setting_or_null(directory, "cluster_name") != NULL)
		return setting_or_null(directory, "cluster_name");
	if (arguments->slot != NULL)
		return arguments->slot;
	Must(gethostname(host, sizeof(host) - 1) == 0, "get the name of", "this host");
	return host;
}

static const char *
default_slot(const Directory *directory, const char *name, bool named_anew)
{
	char *slot = pnstrdup(name, NAMEDATALEN - 1);

	if (!named_anew && setting_or_null(directory, "primary_slot_name") != NULL)
		return setting_or_null(directory, "primary_slot_name");
	for (char *c = slot; *c != '\0'; c++)
		*c = isalnum((unsigned char) *c) ? (char) pg_ascii_tolower(*c) : '_';
	return slot;
}

/* Find out now what the standby would only write to its log. */
static PGconn *
connect_as_standby(const PQconninfoOption *options, const char *name, const Primary *primary)
{
	PGconn *connection = PQconnectdb(psprintf("%s%s replication=true", ConninfoText(options, true),
											  ConninfoPair("application_name", name)));
	const char *in_hot_standby = PQparameterStatus(connection, "in_hot_standby");
	PGresult *result =
		PQstatus(connection) == CONNECTION_OK ? PQexec(connection, "IDENTIFY_SYSTEM") : NULL;

	if (PQresultStatus(result) != PGRES_TUPLES_OK)
		Decline("could not connect to the primary for replication", ConnectionError(connection),
				"The role needs REPLICATION, and a \"replication\" line in the primary's "
				"pg_hba.conf.  To stream as another role, give --primary-conninfo.");
	if (strtou64(PQgetvalue(result, 0, 0), NULL, 10) != primary->control.system_identifier ||
		strtoul(PQgetvalue(result, 0, 1), NULL, 10) != primary->timeline ||
		in_hot_standby == NULL || strcmp(in_hot_standby, "off") != 0)
		Decline(psprintf("the standby would stream from \"%s\", port %s, which is not %s",
						 PQhost(connection), PQport(connection), primary->name),
				NULL, "Name the primary alone, in both --from and --primary-conninfo.");
	PQclear(result);
	return connection;
}

/* PostgreSQL's quoting for configuration files lets a line break through. */
static void
require_one_line(const char *value, const char *what)
{
	if (strchr(value, '\n') != NULL)
		Decline(psprintf("%s has a line break in it", what), NULL, "Choose a value without one.");
}

static char *
compose_settings(const Arguments *arguments, const Directory *directory, const Standby *standby,
				 const PQconninfoOption *options)
{
	/* Slot synchronization needs the database. */
	char *database = OptionValue(options, "dbname");
	StringInfoData settings;

	require_one_line(ConninfoText(PQconninfo(standby->connection), true), "the connection string");
	initStringInfo(&settings);
	NvwalClearRecoveryTargets(&directory->config, &settings);
	appendStringInfoString(&settings,
						   GenerateRecoveryConfig(standby->connection, NULL, database)->data);
	NvwalAddSetting(&settings, "primary_slot_name", standby->slot);
	if (arguments->ring_path != NULL)
	{
		require_one_line(directory->given_ring, "--nvwal-path");
		NvwalAddSetting(&settings, "nvwal_path", directory->given_ring);
	}
	return settings.data;
}

/* Only a warning, since the server may be given more on its command line. */
static void
warn_of_low_limits(const Directory *directory, const ControlFileData *primary)
{
	const struct
	{
		const char *name;
		int by_default;
		int needed;
	} limits[] = {
		{"max_connections", 100, primary->MaxConnections},
		{"max_locks_per_transaction", 64, primary->max_locks_per_xact},
		{"max_prepared_transactions", 0, primary->max_prepared_xacts},
		{"max_wal_senders", 10, primary->max_wal_senders},
		{"max_worker_processes", 8, primary->max_worker_processes},
	};

	for (size_t i = 0; i < lengthof(limits); i++)
	{
		const char *value = setting_or_null(directory, limits[i].name);

		if ((value != NULL ? strtol(value, NULL, 0) : limits[i].by_default) >= limits[i].needed)
			continue;
		pg_log_warning("%s is lower than on the primary", limits[i].name);
		pg_log_warning_hint("Raise it to %d, or a hot standby will not run.", limits[i].needed);
	}
}

/* This changes nothing. */
Standby
PlanStandby(const Arguments *arguments, const Directory *directory, const Primary *primary)
{
	const PQconninfoOption *options = arguments->primary_conninfo != NULL
		? ParseConninfo(arguments->primary_conninfo, "--primary-conninfo")
		: primary->options;
	const char *given_name = OptionValue(options, "application_name");
	Standby standby;

	standby.name = given_name != NULL ? given_name : default_name(arguments, directory);
	standby.slot = arguments->slot != NULL
		? arguments->slot
		: default_slot(directory, standby.name, given_name != NULL);
	standby.connection = connect_as_standby(options, standby.name, primary);
	standby.settings = compose_settings(arguments, directory, &standby, options);
	warn_of_low_limits(directory, &primary->control);
	return standby;
}

/* From here on the directory does not start as a primary. */
void
SignalStandby(const Directory *directory)
{
	PutFile(PathIn(directory->path, "standby.signal"), "", 0);
	RemovePath(PathIn(directory->path, "recovery.signal"));
}

/* Does one of "settings", in each of which " = " follows the name, set this one? */
static bool
is_replaced(const NvwalSetting *setting, const void *settings)
{
	return strcasestr(psprintf("\n%s", (const char *) settings),
					  psprintf("\n%s = ", setting->name)) != NULL;
}

/* Replace postgresql.auto.conf whole, so that an old password goes and no line is cut short. */
void
WriteStandbySettings(const Directory *directory, const Standby *standby)
{
	char *path = PathIn(directory->path, "postgresql.auto.conf");
	StringInfoData text;
	NvwalError err;

	initStringInfo(&text);
	if (!NvwalReadLinesExcept(path, is_replaced, standby->settings, &text, &err) &&
		err.errnum != ENOENT)
		Fail(&err);
	if (text.len > 0 && text.data[text.len - 1] != '\n')
		appendStringInfoChar(&text, '\n');
	appendStringInfoString(&text, standby->settings);
	PutFile(path, text.data, text.len);
}

/*
 * The standby's slot on the primary, and the slots that it had itself
 */

typedef struct SlotState
{
	bool exists;
	bool logical;
	bool active;
	XLogRecPtr start; /* invalid if it holds no WAL */
	bool room_for_another;
} SlotState;

static bool
is_slot_name(const char *name)
{
	size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");

	return name[length] == '\0' && length > 0 && length < NAMEDATALEN;
}

static SlotState
examine_slot(const Primary *primary, const char *name)
{
	PGresult *result = AskPrimary(
		primary,
		"SELECT slot_type, active, CASE WHEN invalidation_reason IS NULL THEN restart_lsn END, "
		"(SELECT count(*) FROM pg_replication_slots) < "
		"current_setting('max_replication_slots')::int "
		"FROM (SELECT) one LEFT JOIN pg_replication_slots ON slot_name = $1",
		name);
	SlotState slot = {
		.exists = !PQgetisnull(result, 0, 0),
		.logical = strcmp(PQgetvalue(result, 0, 0), "logical") == 0,
		.active = strcmp(PQgetvalue(result, 0, 1), "t") == 0,
		.start = LsnFromText(PQgetvalue(result, 0, 2)),
		.room_for_another = strcmp(PQgetvalue(result, 0, 3), "t") == 0,
	};

	PQclear(result);
	return slot;
}

void
RequireUsableSlot(const Primary *primary, const Standby *standby)
{
	SlotState slot;

	if (!is_slot_name(standby->slot))
		Decline(psprintf("\"%s\" is not a valid name for a replication slot", standby->slot), NULL,
				"Give --slot a name of up to 63 lower-case letters, digits and underscores.");
	slot = examine_slot(primary, standby->slot);
	if (slot.logical || slot.active)
		Decline(psprintf("replication slot \"%s\" is %s", standby->slot,
						 slot.logical ? "a logical slot" : "in use"),
				NULL,
				slot.logical
					? "Choose another with --slot."
					: "Choose another with --slot.  If it is this server's, wait until the "
					  "primary has noticed that the server is gone.");
	if (!slot.exists && !slot.room_for_another)
		Decline(psprintf("%s has no free replication slot", primary->name), NULL,
				"Drop a slot that is not needed there, or raise max_replication_slots.");
}

/* The role that streams is the one that is sure to be allowed this. */
static void
run_command(const Standby *standby, const char *command)
{
	PGresult *result = PQexec(standby->connection, command);

	if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK)
		Decline(psprintf("could not create replication slot \"%s\"", standby->slot),
				ConnectionError(standby->connection), "Put this right, and run the command again.");
	PQclear(result);
}

/* Returns the position from which the slot holds WAL. */
XLogRecPtr
ReserveSlot(const Primary *primary, const Standby *standby)
{
	SlotState slot = examine_slot(primary, standby->slot);

	if (!XLogRecPtrIsInvalid(slot.start))
		return slot.start;
	pg_log_info("creating replication slot \"%s\"", standby->slot);
	if (slot.exists)
		run_command(standby, psprintf("DROP_REPLICATION_SLOT \"%s\"", standby->slot));
	run_command(standby,
				psprintf("CREATE_REPLICATION_SLOT \"%s\" PHYSICAL (RESERVE_WAL)", standby->slot));
	return examine_slot(primary, standby->slot).start;
}

SimpleStringList
OwnSlots(const Directory *directory)
{
	SimpleStringList slots = {0};

	for (SimpleStringListCell *name = NamesIn(PathIn(directory->path, "pg_replslot")).head; name;
		 name = name->next)
	{
		if (is_slot_name(name->val))
			simple_string_list_append(&slots, name->val);
	}
	return slots;
}

/* Half a slot would stop the server, but it clears away a folder that ends in ".tmp". */
void
DropOwnSlots(const Directory *directory, const SimpleStringList *slots)
{
	char *folder = PathIn(directory->path, "pg_replslot");

	for (SimpleStringListCell *name = slots->head; name; name = name->next)
	{
		char *path = PathIn(folder, name->val);
		char *dropped = psprintf("%s.tmp", path);

		RemovePath(dropped);
		Must(rename(path, dropped) == 0, "rename", path);
		SyncFolder(folder);
		RemovePath(dropped);
	}
}
