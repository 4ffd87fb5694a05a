/*
 * holder.c
 *	  Keeping two processes off one device that they know by different nodes.
 *
 * flock() locks a node, and each container has nodes of its own.  All that they
 * share is the device's memory, so a second lock lies there.  It is a robust mutex,
 * which the kernel frees when its holder dies, in whatever namespace.  A power cut
 * leaves it locked, so it counts only in the boot in which it was made.
 *
 * It does not reach a container that makes up its boot_id, as LXC and systemd-nspawn
 * do, and it ends with a postmaster whose backends may linger.  flock() has neither limit.
 *
 * Nothing here needs to be durable, and nothing is flushed.
 */
#include "postgres.h"

#include <pthread.h>

#include "common/hashfn.h"
#include "core/ring/files.h"
#include "core/ring/holder.h"

/* In NvwalHolder.boot, once the mutex has been made */
#define READY 1

StaticAssertDecl(sizeof(pthread_mutex_t) <= sizeof(((NvwalHolder *) NULL)->mutex),
				 "the mutex does not fit");

static pthread_mutex_t *
mutex_of(NvwalHolder *holder)
{
	return (pthread_mutex_t *) holder->mutex;
}

static bool
identify_boot(uint64 *boot)
{
	unsigned char id[64];
	NvwalError err;
	ssize_t length = NvwalReadFile("/proc/sys/kernel/random/boot_id", id, sizeof(id), 0, &err);

	if (length < 0)
	{
		errno = err.errnum;
		return false;
	}
	*boot = hash_bytes_extended(id, (int) length, 0) << 1;
	return true;
}

static bool
try_lock(NvwalHolder *holder)
{
	int result = pthread_mutex_trylock(mutex_of(holder));

	if (result == EOWNERDEAD)
		result = pthread_mutex_consistent(mutex_of(holder));
	errno = result == EBUSY ? EWOULDBLOCK : result;
	return result == 0;
}

static void
make_mutex(NvwalHolder *holder)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(mutex_of(holder), &attributes);
	pthread_mutexattr_destroy(&attributes);
}

/* The first to come in each boot makes the mutex, and any other waits for that. */
static bool
try_to_take(NvwalHolder *holder, uint64 boot)
{
	uint64 seen = __atomic_load_n(&holder->boot, __ATOMIC_SEQ_CST);

	if ((seen | READY) != (boot | READY) &&
		__atomic_compare_exchange_n(&holder->boot, &seen, boot, false, __ATOMIC_SEQ_CST,
									__ATOMIC_SEQ_CST))
	{
		make_mutex(holder);
		seen = boot | READY;
		__atomic_store_n(&holder->boot, seen, __ATOMIC_SEQ_CST);
	}
	errno = EWOULDBLOCK;
	return seen == (boot | READY) && try_lock(holder);
}

/* The calling thread must release it before it unmaps it.  Children do not inherit it. */
bool
NvwalHolderTake(NvwalHolder *holder)
{
	uint64 boot;

	if (!identify_boot(&boot))
		return false;
	for (int attempt = 1; !try_to_take(holder, boot); attempt++)
	{
		if (errno != EWOULDBLOCK || attempt == NVWAL_LOCK_ATTEMPTS)
			return false;
		pg_usleep(NVWAL_LOCK_RETRY_USEC);
	}
	return true;
}

void
NvwalHolderRelease(NvwalHolder *holder)
{
	pthread_mutex_unlock(mutex_of(holder));
}

/* This may hold it for a moment, which NvwalHolderTake() waits out. */
bool
NvwalHolderExists(NvwalHolder *holder)
{
	uint64 boot;

	if (!identify_boot(&boot) || __atomic_load_n(&holder->boot, __ATOMIC_SEQ_CST) != (boot | READY))
		return false;
	if (!try_lock(holder))
		return errno == EWOULDBLOCK;
	NvwalHolderRelease(holder);
	return false;
}
