/*
 * connections.c
 *	  The shared table behind pg_stat_nvwal_connections.
 */
#include "postgres.h"

#include "core/server/connections.h"
#include "miscadmin.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "storage/spin.h"

typedef struct Slot
{
	slock_t mutex;
	NvwalConnection connection;
} Slot;

static Slot *slots = NULL;
static Slot *my_slot = NULL;

int
NvwalConnectionSlots(void)
{
	return 1 + max_wal_senders;
}

Size
NvwalConnectionsShmemSize(void)
{
	return mul_size(sizeof(Slot), NvwalConnectionSlots());
}

void
NvwalConnectionsShmemInit(void)
{
	bool found;

	slots = ShmemInitStruct("nvwal connections", NvwalConnectionsShmemSize(), &found);
	memset(slots, 0, NvwalConnectionsShmemSize());
	for (int i = 0; i < NvwalConnectionSlots(); i++)
		SpinLockInit(&slots[i].mutex);
}

static void
publish(const NvwalConnection *connection)
{
	SpinLockAcquire(&my_slot->mutex);
	my_slot->connection = *connection;
	SpinLockRelease(&my_slot->mutex);
}

static void
end_at_exit(int code, Datum arg)
{
	NvwalConnectionEnd();
}

void
NvwalConnectionBegin(NvwalTransport transport, NvwalStreamStats stats, const char *fallback_reason)
{
	NvwalConnection connection = {
		.pid = MyProcPid, .sending = am_walsender, .transport = transport, .stats = stats};

	if (my_slot == NULL)
	{
		my_slot = &slots[am_walsender ? 1 + (MyWalSnd - WalSndCtl->walsnds) : 0];
		before_shmem_exit(end_at_exit, 0);
	}
	strlcpy(connection.fallback_reason, fallback_reason, sizeof(connection.fallback_reason));
	publish(&connection);
}

void
NvwalConnectionCountTcp(uint64 wal_bytes)
{
	SpinLockAcquire(&my_slot->mutex);
	my_slot->connection.stats.wal_bytes += wal_bytes;
	SpinLockRelease(&my_slot->mutex);
}

void
NvwalConnectionUpdate(NvwalStreamStats stats)
{
	SpinLockAcquire(&my_slot->mutex);
	my_slot->connection.stats = stats;
	SpinLockRelease(&my_slot->mutex);
}

/* Harmless if no stream has begun. */
void
NvwalConnectionEnd(void)
{
	static const NvwalConnection none;

	if (my_slot != NULL)
		publish(&none);
}

NvwalConnection
NvwalConnectionGet(int slot)
{
	NvwalConnection connection;

	SpinLockAcquire(&slots[slot].mutex);
	connection = slots[slot].connection;
	SpinLockRelease(&slots[slot].mutex);
	return connection;
}
