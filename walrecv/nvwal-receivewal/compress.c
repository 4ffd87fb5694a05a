/*
 * compress.c
 *	  Writing and reading compressed segments, as pg_receivewal has them.
 */
#include "postgres_fe.h"

#include <lz4frame.h>
#include <unistd.h>
#include <zlib.h>

#include "walmethods.h"
#include "walrecv/nvwal-receivewal/arguments.h"
#include "walrecv/nvwal-receivewal/compress.h"
#include "walrecv/nvwal-receivewal/folder.h"

static bool
compression_failed(WalWriteMethod *method, const char *name, NvwalError *err)
{
	errno = method->lasterrno;
	return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not compress segment \"%s/%s\": %s",
					 arguments.directory, name, GetLastWalMethodError(method));
}

/* Durably write NAME.gz or NAME.lz4; with ".partial" after it, unless it is finished. */
bool
CompressSegment(const char *name, const char *wal, size_t length, bool finished, NvwalError *err)
{
	WalWriteMethod *method = CreateWalDirectoryMethod(
		arguments.directory, arguments.compression.algorithm, arguments.compression.level, true);
	char *copy_name = method->ops->get_file_name(method, name, PARTIAL_SUFFIX);
	WalCloseMethod ending = finished ? CLOSE_NORMAL : CLOSE_NO_RENAME;
	char leftover[MAXPGPATH];
	Walfile *copy;
	bool ok;

	/* The method would write over an earlier attempt without truncating it. */
	snprintf(leftover, sizeof(leftover), "%s/%s", arguments.directory, copy_name);
	(void) unlink(leftover);
	pg_free(copy_name);

	copy = method->ops->open_for_write(method, name, PARTIAL_SUFFIX, 0);
	ok = (copy != NULL && method->ops->write(copy, wal, length) == length) ||
		compression_failed(method, name, err);
	if (copy != NULL && method->ops->close(copy, ok ? ending : CLOSE_UNLINK) != 0 && ok)
		ok = compression_failed(method, name, err);
	method->ops->free(method);
	return ok;
}

/* Small reads, because one that meets damage returns nothing. */
static bool
gunzip(FILE *file, char *buffer, size_t size, size_t *length)
{
	gzFile stream = gzdopen(dup(fileno(file)), "rb");
	int got = -1;

	while (stream != NULL &&
		   (got = gzread(stream, buffer + *length, Min(size - *length, XLOG_BLCKSZ))) > 0)
		*length += got;
	return gzclose(stream) == Z_OK && got == 0;
}

static bool
unlz4(FILE *file, char *buffer, size_t size, size_t *length)
{
	LZ4F_dctx *context = NULL;
	size_t wanted = LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
	char input[XLOG_BLCKSZ];
	size_t filled = 0;
	size_t used = 0;

	while (!LZ4F_isError(wanted))
	{
		size_t in;
		size_t out = size - *length;

		if (used == filled)
		{
			filled = fread(input, 1, sizeof(input), file);
			used = 0;
		}
		in = filled - used;
		wanted = LZ4F_decompress(context, buffer + *length, &out, input + used, &in, NULL);
		if (LZ4F_isError(wanted) || wanted == 0 || in + out == 0)
		{
			*length += LZ4F_isError(wanted) ? 0 : out;
			break;
		}
		used += in;
		*length += out;
	}
	LZ4F_freeDecompressionContext(context);
	return wanted == 0;
}

/*
 * Read up to "size" bytes of a file's contents, and set *length to how many there
 * were.  Returns false if it is unreadable, or a compressed stream with no end.
 */
bool
ReadUnpacked(const char *path, char *buffer, size_t size, size_t *length)
{
	const char *name = last_dir_separator(path);
	FILE *file = fopen(path, "rbe");
	bool ok;

	*length = 0;
	if (file == NULL)
		return false;
	if (strstr(name, ".gz") != NULL)
		ok = gunzip(file, buffer, size, length);
	else if (strstr(name, ".lz4") != NULL)
		ok = unlz4(file, buffer, size, length);
	else
	{
		*length = fread(buffer, 1, size, file);
		ok = !ferror(file);
	}
	fclose(file);
	return ok;
}
