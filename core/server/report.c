/*
 * report.c
 *	  Turning an NvwalError into an ereport().
 */
#include "postgres.h"

#include "core/server/server.h"
#include "storage/fd.h"

static int
set_errcode(const NvwalError *err)
{
	switch (err->kind)
	{
		case NVWAL_ERROR_SYSTEM:
		case NVWAL_ERROR_SYNC:
			return errcode_for_file_access();
		case NVWAL_ERROR_DAMAGED:
			return errcode(ERRCODE_DATA_CORRUPTED);
		case NVWAL_ERROR_CONNECTION:
			return errcode(ERRCODE_CONNECTION_FAILURE);
		case NVWAL_ERROR_REFUSED:
			break;
	}
	return errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE);
}

void
NvwalReport(int elevel, const NvwalError *err)
{
	errno = err->errnum;
	ereport(elevel, set_errcode(err), errmsg_internal("%s", err->message),
			err->detail[0] != '\0' ? errdetail_internal("%s", err->detail) : 0,
			err->hint[0] != '\0' ? errhint_internal("%s", err->hint) : 0);
}

/* Raise an ERROR.  As in PostgreSQL, the server does not outlive a failed sync. */
void
NvwalThrow(const NvwalError *err)
{
	NvwalReport(err->kind == NVWAL_ERROR_SYNC ? data_sync_elevel(ERROR) : ERROR, err);
	pg_unreachable();
}
