/*
 * module.c
 *	  Loading the RDMA module into the server or a client program, and sleeping on
 *	  its behalf while it sets up a connection.
 *
 * NvwalLoadRdmaModule() returns the address of one of the tables in rdma/api.h,
 * or NULL.  The module stays loaded.  It calls back into its host for the
 * functions that tools/build/nvwal.mk lists as MODULE_IMPORTS.
 */
#ifndef FRONTEND
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/wait_event.h"
#else
#include "postgres_fe.h"

#include <dlfcn.h>
#include <poll.h>
#include <unistd.h>
#endif

#include "core/transport/transport.h"

#define MODULE_NAME "nvwal_rdma"
#define LIBRARIES_HINT "Install libibverbs, librdmacm and the provider for the RDMA device."
#define REINSTALL_HINT "Install nvwal again, and run this program from where it is installed."

#ifndef FRONTEND

/* A missing library is no ERROR here, because prefer_rdma must survive it. */
const void *
NvwalLoadRdmaModule(const char *symbol, NvwalError *err)
{
	MemoryContext context = CurrentMemoryContext;
	const void *volatile address = NULL;

	PG_TRY();
	{
		address = load_external_function("$libdir/" MODULE_NAME, symbol, true, NULL);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not load the RDMA module: %s",
				  CopyErrorData()->message);
		NvwalHint(err, LIBRARIES_HINT);
		FlushErrorState();
	}
	PG_END_TRY();
	return address;
}

void
NvwalSetupSleep(int fd, long timeout_ms)
{
	(void) WaitLatchOrSocket(MyLatch,
							 WL_LATCH_SET | WL_SOCKET_READABLE | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
							 fd, timeout_ms, WAIT_EVENT_NVWAL_RDMA_SETUP);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

#else /* FRONTEND */

#ifdef USE_ASSERT_CHECKING
/* The module is compiled as server code, whose Assert() calls this. */
pg_noreturn extern void ExceptionalCondition(const char *condition, const char *file, int line);

void
ExceptionalCondition(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: assertion \"%s\" failed\n", file, line, condition);
	abort();
}
#endif

/* An installation can be moved, so the path follows from the program's own. */
static bool
find_module(char *path, NvwalError *err)
{
	char program[MAXPGPATH];

	if (find_my_exec("/proc/self/exe", program) != 0)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION,
						 "could not load the RDMA module: this program's own path is unknown");
	get_pkglib_path(program, path);
	join_path_components(path, path, MODULE_NAME DLSUFFIX);
	if (access(path, R_OK) == 0)
		return true;
	NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not load the RDMA module \"%s\": %m", path);
	return NvwalHint(err, REINSTALL_HINT);
}

const void *
NvwalLoadRdmaModule(const char *symbol, NvwalError *err)
{
	char path[MAXPGPATH];
	void *module;
	const void *address;

	if (!find_module(path, err))
		return NULL;
	module = dlopen(path, RTLD_NOW);
	address = module != NULL ? dlsym(module, symbol) : NULL;
	if (address != NULL)
		return address;

	NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not load the RDMA module: %s", dlerror());
	NvwalHint(err, "%s", module == NULL ? LIBRARIES_HINT : REINSTALL_HINT);
	return NULL;
}

void
NvwalSetupSleep(int fd, long timeout_ms)
{
	struct pollfd wanted = {.fd = fd, .events = POLLIN};

	(void) poll(&wanted, 1, (int) timeout_ms);
}

#endif /* FRONTEND */
