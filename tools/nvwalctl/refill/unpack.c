/*
 * unpack.c
 *	  Reading a segment's file, which may be compressed.
 *
 * A receiver that is running, or was killed, leaves a compressed stream with no
 * end.  So that is no error: the records' own checksums say how much is good.
 */
#include "postgres_fe.h"

#include <lz4frame.h>
#include <unistd.h>
#include <zlib.h>

#include "common/logging.h"
#include "core/ring/files.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/refill/unpack.h"

pg_noreturn static void
unreadable(const char *path, const char *reason)
{
	NvwalError err;

	NvwalFail(&err, NVWAL_ERROR_DAMAGED, "could not decompress file \"%s\": %s", path, reason);
	NvwalHint(&err, "Replace that file, or leave its folder out.");
	Fail(&err);
}

static ssize_t
read_gzip(const char *path, char *buffer, size_t size)
{
	gzFile file = gzopen(path, "rb");
	int length;
	int code;

	if (file == NULL)
		unreadable(path, strerror(errno));
	length = gzread(file, buffer, size);
	if (length < 0)
		unreadable(path, gzerror(file, &code));
	gzclose(file);
	return length;
}

static ssize_t
read_lz4(const char *path, char *buffer, size_t size)
{
	char input[64 * 1024];
	LZ4F_dctx *context;
	size_t length = 0;
	size_t produced;
	size_t consumed;
	off_t offset = 0;
	NvwalError err;

	if (LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)))
		pg_fatal("out of memory");
	do
	{
		ssize_t got = NvwalReadFile(path, input, sizeof(input), offset, &err);
		size_t result;

		if (got < 0)
			Fail(&err);
		consumed = got;
		produced = size - length;
		result = LZ4F_decompress(context, buffer + length, &produced, input, &consumed, NULL);
		if (LZ4F_isError(result))
			unreadable(path, LZ4F_getErrorName(result));
		offset += (off_t) consumed;
		length += produced;
	} while (length < size && (consumed > 0 || produced > 0));
	LZ4F_freeDecompressionContext(context);
	return (ssize_t) length;
}

/* Read up to "size" bytes of the contents.  Returns how many, or -1 if there is no such file. */
ssize_t
UnpackFile(const char *path, char *buffer, size_t size)
{
	const char *name = last_dir_separator(path);
	ssize_t length;
	NvwalError err;

	if (access(path, F_OK) != 0 && errno == ENOENT)
		return -1;
	if (strstr(name, ".gz") != NULL)
		return read_gzip(path, buffer, size);
	if (strstr(name, ".lz4") != NULL)
		return read_lz4(path, buffer, size);
	length = NvwalReadFile(path, buffer, size, 0, &err);
	if (length < 0)
		Fail(&err);
	return length;
}
