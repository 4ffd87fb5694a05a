/*
 * error.h
 *	  How ring code reports a failure.
 *
 * The server and the tools share the ring code, and the server runs it in
 * critical sections, so it neither logs, exits nor keeps memory.  A function
 * that fails fills in an NvwalError and returns false; the caller reports it.
 */
#ifndef NVWAL_ERROR_H
#define NVWAL_ERROR_H

typedef enum NvwalErrorKind
{
	NVWAL_ERROR_SYSTEM,		/* a system call failed; see errnum */
	NVWAL_ERROR_SYNC,		/* fsync or msync failed; see errnum */
	NVWAL_ERROR_DAMAGED,	/* a ring or marker does not verify */
	NVWAL_ERROR_REFUSED,	/* going on could lose or overwrite data */
	NVWAL_ERROR_CONNECTION, /* RDMA cannot be set up, or has failed */
} NvwalErrorKind;

#define NVWAL_ERROR_TEXT (MAXPGPATH + 512)

/* The texts follow PostgreSQL's message style; detail and hint may be empty. */
typedef struct NvwalError
{
	NvwalErrorKind kind;
	int errnum;
	char message[NVWAL_ERROR_TEXT];
	char detail[NVWAL_ERROR_TEXT];
	char hint[NVWAL_ERROR_TEXT];
} NvwalError;

/* Ends the hint of every refusal that may be for good.  The steps that save WAL come first. */
#define NVWAL_LOSS_HINT \
	"If the ring is lost, fetch its WAL from a replica with \"nvwalctl refill\", or promote a " \
	"standby and run \"nvwalctl rejoin\".  Failing that, \"nvwalctl discard -D DIR --force\" " \
	"goes on from pg_wal, without the commits that were only in the ring."

/* Follows it where no marker vouches that the directory is sound without its ring. */
#define NVWAL_CORRUPTION_HINT \
	"That may corrupt this directory, whose data pages may be newer than pg_wal: prefer a backup."

/* These all return false, so that the last one can be the return value. */
extern bool NvwalFail(NvwalError *err, NvwalErrorKind kind, const char *fmt, ...)
	pg_attribute_printf(3, 4);
extern bool NvwalDetail(NvwalError *err, const char *fmt, ...) pg_attribute_printf(2, 3);
extern bool NvwalHint(NvwalError *err, const char *fmt, ...) pg_attribute_printf(2, 3);

static inline bool
NvwalIsOutOfRoom(const NvwalError *err)
{
	return err->kind == NVWAL_ERROR_SYSTEM && (err->errnum == ENOSPC || err->errnum == EDQUOT);
}

#endif /* NVWAL_ERROR_H */
