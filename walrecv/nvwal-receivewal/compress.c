/*
 * compress.c
 *	  Compressing a finished segment, into the file that pg_receivewal would write.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "core/ring/files.h"
#include "walmethods.h"
#include "walrecv/nvwal-receivewal/arguments.h"
#include "walrecv/nvwal-receivewal/compress.h"
#include "walrecv/nvwal-receivewal/folder.h"

/* Divides every segment size. */
#define CHUNK ((size_t) 64 * 1024)

static bool
compression_failed(WalWriteMethod *method, const char *partial, NvwalError *err)
{
	return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not compress file \"%s\": %s", partial,
					 GetLastWalMethodError(method));
}

static bool
copy_segment(const NvwalSegments *segments, const char *partial, Walfile *copy, NvwalError *err)
{
	char chunk[CHUNK];

	for (off_t offset = 0; offset < segments->segment_size; offset += sizeof(chunk))
	{
		ssize_t length = NvwalReadFile(partial, chunk, sizeof(chunk), offset, err);

		if (length < 0)
			return false;
		if (copy->wwmethod->ops->write(copy, chunk, length) != sizeof(chunk))
			return compression_failed(copy->wwmethod, partial, err);
	}
	return true;
}

/* Replace a complete ".partial" file.  The copy is durable before it goes. */
bool
CompressSegment(const NvwalSegments *segments, const char *name, const char *partial,
				NvwalError *err)
{
	WalWriteMethod *method = CreateWalDirectoryMethod(
		segments->directory, arguments.compression.algorithm, arguments.compression.level, true);
	char *copy_name = method->ops->get_file_name(method, name, PARTIAL_SUFFIX);
	char leftover[MAXPGPATH];
	Walfile *copy;
	bool ok;

	/* The method would write over an earlier attempt without truncating it. */
	snprintf(leftover, sizeof(leftover), "%s/%s", segments->directory, copy_name);
	(void) unlink(leftover);
	pg_free(copy_name);

	copy = method->ops->open_for_write(method, name, PARTIAL_SUFFIX, 0);
	ok = copy != NULL ? copy_segment(segments, partial, copy, err)
					  : compression_failed(method, partial, err);
	if (copy != NULL && method->ops->close(copy, ok ? CLOSE_NORMAL : CLOSE_UNLINK) != 0 && ok)
		ok = compression_failed(method, partial, err);
	method->ops->free(method);

	if (ok && unlink(partial) != 0)
		return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not remove file \"%s\": %m", partial);
	return ok;
}
