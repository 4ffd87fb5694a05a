/*
 * host.c
 *	  Loading the RDMA module into a server process, and waiting on its behalf.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "rdma/server/host.h"
#include "storage/latch.h"
#include "utils/wait_event.h"

/* A missing library is no ERROR here, because prefer_rdma must survive it. */
const void *
NvwalLoadRdmaModule(const char *symbol, NvwalError *err)
{
	MemoryContext context = CurrentMemoryContext;
	const void *volatile address = NULL;

	PG_TRY();
	{
		address = load_external_function("$libdir/nvwal_rdma", symbol, true, NULL);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not load the RDMA module: %s",
				  CopyErrorData()->message);
		NvwalHint(err, "Install librpma, libibverbs and the provider for the RDMA device.");
		FlushErrorState();
	}
	PG_END_TRY();
	return address;
}

/* The server's NvwalRdmaWait */
void
NvwalRdmaSleep(int fd, long timeout_ms)
{
	(void) WaitLatchOrSocket(MyLatch,
							 WL_LATCH_SET | WL_SOCKET_READABLE | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
							 fd, timeout_ms, WAIT_EVENT_NVWAL_RDMA_SETUP);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}
