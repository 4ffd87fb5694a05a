/*
 * marker.c
 *	  The marker, and the file that takes its place when the ring is given up.
 */
#include "c.h"

#include <ctype.h>
#include <unistd.h>

#include "core/ring/files.h"
#include "core/ring/marker.h"
#include "port/pg_bswap.h"

#define MARKER_TITLE "NVWAL MARKER "
#define MARKER_FIRST_LINE MARKER_TITLE CppAsString2(NVWAL_MARKER_VERSION) "\n"
#define MARKER_MAX_SIZE (MAXPGPATH + 128)

static void
marker_path(const char *wal_directory, char *path)
{
	snprintf(path, MAXPGPATH, "%s/%s", wal_directory, NVWAL_MARKER_FILE);
}

static bool
skip(const char **text, const char *expected)
{
	size_t length = strlen(expected);

	if (strncmp(*text, expected, length) != 0)
		return false;
	*text += length;
	return true;
}

static bool
parse_hex(const char **text, void *output, size_t size)
{
	for (size_t i = 0; i < size; i++, *text += 2)
	{
		char digits[3] = {0};

		if (!isxdigit((unsigned char) (*text)[0]) || !isxdigit((unsigned char) (*text)[1]))
			return false;
		memcpy(digits, *text, 2);
		((uint8 *) output)[i] = strtoul(digits, NULL, 16);
	}
	return true;
}

static bool
parse_path(const char *text, char *path)
{
	size_t length = strlen(text);

	if (length < 2 || length > MAXPGPATH || text[length - 1] != '\n')
		return false;
	strlcpy(path, text, length);
	return true;
}

/* "path" is only for the message. */
bool
NvwalMarkerParse(const char *text, const char *path, NvwalMarker *marker, NvwalError *err)
{
	bool known;

	marker->pages_may_lead = skip(&text, MARKER_TITLE "1\n");
	known = marker->pages_may_lead || skip(&text, MARKER_FIRST_LINE);
	if (!known && skip(&text, MARKER_TITLE) && atoi(text) > NVWAL_MARKER_VERSION)
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED,
				  "marker \"%s\" has a format that this release does not know", path);
		return NvwalHint(err, "Use the release of nvwal that wrote it.");
	}
	if (known && skip(&text, "TOKEN: ") && parse_hex(&text, marker->token, NVWAL_TOKEN_SIZE) &&
		skip(&text, "\nBACKUP LABEL: ") &&
		parse_hex(&text, &marker->backup_label, sizeof(uint64)) && skip(&text, "\nRING: ") &&
		parse_path(text, marker->ring_path))
	{
		marker->backup_label = pg_ntoh64(marker->backup_label);
		return true;
	}

	NvwalFail(err, NVWAL_ERROR_DAMAGED, "marker \"%s\" is damaged", path);
	NvwalDetail(err, "Without it, nothing shows which ring holds this directory's newest WAL.");
	return NvwalHint(err, NVWAL_LOSS_HINT);
}

/* *found is true if there is a marker, even one that cannot be read. */
bool
NvwalMarkerRead(const char *wal_directory, NvwalMarker *marker, bool *found, NvwalError *err)
{
	char path[MAXPGPATH];
	char text[MARKER_MAX_SIZE + 1];
	ssize_t length;

	marker_path(wal_directory, path);
	length = NvwalReadFile(path, text, MARKER_MAX_SIZE, 0, err);
	*found = length >= 0 || (err->errnum != ENOENT && err->errnum != ENOTDIR);
	if (length < 0)
		return !*found;
	text[length] = '\0';
	return NvwalMarkerParse(text, path, marker, err);
}

bool
NvwalMarkerCreate(const char *wal_directory, const NvwalMarker *marker, NvwalError *err)
{
	char path[MAXPGPATH];
	char token[2 * NVWAL_TOKEN_SIZE + 1];
	char text[MARKER_MAX_SIZE];
	int length;

	for (size_t i = 0; i < NVWAL_TOKEN_SIZE; i++)
		snprintf(token + 2 * i, 3, "%02x", marker->token[i]);
	length = snprintf(text, sizeof(text),
					  MARKER_FIRST_LINE "TOKEN: %s\nBACKUP LABEL: %016" PRIx64 "\nRING: %s\n",
					  token, marker->backup_label, marker->ring_path);
	marker_path(wal_directory, path);
	return NvwalCreateFile(path, text, length, err);
}

/* The marker must be gone for good before the token changes, or pg_control says "shut down". */
bool
NvwalMarkerRemove(const char *wal_directory, NvwalError *err)
{
	char path[MAXPGPATH];

	marker_path(wal_directory, path);
	return NvwalRemoveFile(path, err);
}

static const char explanation[] =
	"This directory has gone on without its ring.  Its owner removes this file when\n"
	"it has begun a new timeline, or has caught up as a replica.\n";

/* Returns "path", which has room for MAXPGPATH bytes. */
static char *
forgotten_path(const char *wal_directory, char *path)
{
	snprintf(path, MAXPGPATH, "%s/%s", wal_directory, NVWAL_FORGOTTEN_FILE);
	return path;
}

bool
NvwalHasForgotten(const char *wal_directory)
{
	char path[MAXPGPATH];

	return access(forgotten_path(wal_directory, path), F_OK) == 0;
}

/* This must be durable before the marker goes. */
bool
NvwalSetForgotten(const char *wal_directory, NvwalError *err)
{
	char path[MAXPGPATH];

	return NvwalCreateFile(forgotten_path(wal_directory, path), explanation, strlen(explanation),
						   err);
}

bool
NvwalClearForgotten(const char *wal_directory, NvwalError *err)
{
	char path[MAXPGPATH];

	return NvwalRemoveFile(forgotten_path(wal_directory, path), err);
}
