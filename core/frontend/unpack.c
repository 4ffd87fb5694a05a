/*
 * unpack.c
 *	  Reading a WAL folder's file, which may be compressed.
 *
 * A receiver that is running, or was killed, leaves a compressed stream with no
 * end.  So that is no error: the records' own checksums say how much is good.
 */
#include "postgres_fe.h"

#include <lz4frame.h>
#include <zlib.h>

#include "core/frontend/unpack.h"
#include "core/ring/files.h"

static bool
unreadable(const char *path, NvwalError *err)
{
	return NvwalFail(err, NVWAL_ERROR_SYSTEM, "could not read file \"%s\": %m", path);
}

static bool
damaged(const char *path, const char *reason, NvwalError *err)
{
	return NvwalFail(err, NVWAL_ERROR_DAMAGED, "could not decompress file \"%s\": %s", path,
					 reason);
}

/* Small reads, because one that meets damage returns nothing. */
static bool
read_gzip(const char *path, char *buffer, size_t size, NvwalUnpacked *unpacked, NvwalError *err)
{
	gzFile file = gzopen(path, "rbe");
	int got;
	int code;

	if (file == NULL)
		return unreadable(path, err);
	while ((got = gzread(file, buffer + unpacked->length,
						 Min(size - unpacked->length, XLOG_BLCKSZ))) > 0)
		unpacked->length += got;
	if (got < 0)
		damaged(path, gzerror(file, &code), err);
	unpacked->cut_off = gzclose(file) != Z_OK;
	return got == 0;
}

/*
 * As zlib does, this passes over what follows a stream's end and begins no other:
 * pg_receivewal writes over an earlier attempt without truncating it.
 */
static bool
read_lz4(const char *path, char *buffer, size_t size, NvwalUnpacked *unpacked, NvwalError *err)
{
	FILE *file = fopen(path, "rbe");
	LZ4F_dctx *context = NULL;
	char input[XLOG_BLCKSZ];
	size_t filled = 0;
	size_t used = 0;
	size_t wanted;
	bool ok;

	if (file == NULL)
		return unreadable(path, err);
	unpacked->cut_off = true;
	wanted = LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
	while (!LZ4F_isError(wanted) && unpacked->length < size)
	{
		size_t in;
		size_t out = size - unpacked->length;

		if (used == filled)
		{
			filled = fread(input, 1, sizeof(input), file);
			used = 0;
		}
		in = filled - used;
		wanted = LZ4F_decompress(context, buffer + unpacked->length, &out, input + used, &in, NULL);
		if (LZ4F_isError(wanted) || in + out == 0)
			break;
		used += in;
		unpacked->length += out;
		if (wanted == 0 || out > 0)
			unpacked->cut_off = wanted != 0;
	}

	if (ferror(file))
		ok = unreadable(path, err);
	else
		ok = !LZ4F_isError(wanted) || !unpacked->cut_off ||
			damaged(path, LZ4F_getErrorName(wanted), err);
	LZ4F_freeDecompressionContext(context);
	fclose(file);
	return ok;
}

/* Read up to "size" bytes of the contents.  The name says whether they are compressed. */
bool
NvwalUnpackFile(const char *path, char *buffer, size_t size, NvwalUnpacked *unpacked,
				NvwalError *err)
{
	const char *name = last_dir_separator(path);
	ssize_t length;

	*unpacked = (NvwalUnpacked){0};
	if (strstr(name, ".gz") != NULL)
		return read_gzip(path, buffer, size, unpacked, err);
	if (strstr(name, ".lz4") != NULL)
		return read_lz4(path, buffer, size, unpacked, err);
	length = NvwalReadFile(path, buffer, size, 0, err);
	unpacked->length = Max(length, 0);
	return length >= 0;
}
