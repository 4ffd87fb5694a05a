/*
 * slots.c
 *	  The standby's slot on the primary, and the slots that it had itself.
 */
#include "postgres_fe.h"

#include "common/logging.h"
#include "tools/nvwalctl/rejoin/slots.h"
#include "tools/nvwalctl/rejoin/steps.h"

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
