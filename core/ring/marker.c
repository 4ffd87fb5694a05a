/*
 * marker.c
 *	  The marker, and the files that take its place when the ring is given up.
 */
#include "c.h"

#include <ctype.h>
#include <unistd.h>

#include "core/ring/files.h"
#include "core/ring/marker.h"
#include "port/pg_bswap.h"

#define MARKER_TITLE "NVWAL MARKER "
#define MARKER_MAX_SIZE (MAXPGPATH + 128)

/* Returns "path", which has room for MAXPGPATH bytes. */
static char *
path_of(const char *wal_directory, const char *name, char *path)
{
	snprintf(path, MAXPGPATH, "%s/%s", wal_directory, name);
	return path;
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

static bool
parse_exposure(const char **text, NvwalMarker *marker)
{
	marker->exposed = marker->memory && skip(text, "\nEXPOSED: yes");
	return !marker->memory || marker->exposed || skip(text, "\nEXPOSED: no");
}

/* "path" is only for the message. */
bool
NvwalMarkerParse(const char *text, const char *path, NvwalMarker *marker, NvwalError *err)
{
	bool known;

	marker->pages_may_lead = skip(&text, MARKER_TITLE "1\n");
	marker->memory = !marker->pages_may_lead && skip(&text, MARKER_TITLE "3\n");
	known = marker->pages_may_lead || marker->memory || skip(&text, MARKER_TITLE "2\n");
	if (!known && skip(&text, MARKER_TITLE) && atoi(text) > NVWAL_MARKER_VERSION)
	{
		NvwalFail(err, NVWAL_ERROR_REFUSED,
				  "marker \"%s\" has a format that this release does not know", path);
		return NvwalHint(err, "Use the release of nvwal that wrote it.");
	}
	if (known && skip(&text, "TOKEN: ") && parse_hex(&text, marker->token, NVWAL_TOKEN_SIZE) &&
		skip(&text, "\nBACKUP LABEL: ") &&
		parse_hex(&text, &marker->backup_label, sizeof(uint64)) && parse_exposure(&text, marker) &&
		skip(&text, "\nRING: ") && parse_path(text, marker->ring_path))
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

	path_of(wal_directory, NVWAL_MARKER_FILE, path);
	length = NvwalReadFile(path, text, MARKER_MAX_SIZE, 0, err);
	*found = length >= 0 || (err->errnum != ENOENT && err->errnum != ENOTDIR);
	if (length < 0)
		return !*found;
	text[length] = '\0';
	return NvwalMarkerParse(text, path, marker, err);
}

/* This replaces any marker that is there, in one step. */
bool
NvwalMarkerCreate(const char *wal_directory, const NvwalMarker *marker, NvwalError *err)
{
	char path[MAXPGPATH];
	char token[2 * NVWAL_TOKEN_SIZE + 1];
	char text[MARKER_MAX_SIZE];
	const char *exposure = marker->exposed ? "EXPOSED: yes\n" : "EXPOSED: no\n";
	int length;

	for (size_t i = 0; i < NVWAL_TOKEN_SIZE; i++)
		snprintf(token + 2 * i, 3, "%02x", marker->token[i]);
	length = snprintf(text, sizeof(text),
					  MARKER_TITLE "%d\nTOKEN: %s\nBACKUP LABEL: %016" PRIx64 "\n%sRING: %s\n",
					  marker->memory ? 3 : 2, token, marker->backup_label,
					  marker->memory ? exposure : "", marker->ring_path);
	return NvwalCreateFile(path_of(wal_directory, NVWAL_MARKER_FILE, path), text, length, err);
}

/* The marker must be gone for good before the token changes, or pg_control says "shut down". */
bool
NvwalMarkerRemove(const char *wal_directory, NvwalError *err)
{
	char path[MAXPGPATH];

	return NvwalRemoveFile(path_of(wal_directory, NVWAL_MARKER_FILE, path), err);
}

static bool
has_file(const char *wal_directory, const char *name)
{
	char path[MAXPGPATH];

	return access(path_of(wal_directory, name, path), F_OK) == 0;
}

static bool
create_file(const char *wal_directory, const char *name, const char *text, NvwalError *err)
{
	char path[MAXPGPATH];

	return NvwalCreateFile(path_of(wal_directory, name, path), text, strlen(text), err);
}

static bool
remove_file(const char *wal_directory, const char *name, NvwalError *err)
{
	char path[MAXPGPATH];

	return NvwalRemoveFile(path_of(wal_directory, name, path), err);
}

bool
NvwalHasForgotten(const char *wal_directory)
{
	return has_file(wal_directory, NVWAL_FORGOTTEN_FILE);
}

/* This must be durable before the marker goes. */
bool
NvwalSetForgotten(const char *wal_directory, NvwalError *err)
{
	return create_file(
		wal_directory, NVWAL_FORGOTTEN_FILE,
		"This directory has gone on without its ring.  Its owner removes this file when\n"
		"it has begun a new timeline, or has caught up as a replica.\n",
		err);
}

/* The other file goes first, since nothing would remove it if it were left alone. */
bool
NvwalClearForgotten(const char *wal_directory, NvwalError *err)
{
	return NvwalAllowLeading(wal_directory, err) &&
		remove_file(wal_directory, NVWAL_FORGOTTEN_FILE, err);
}

bool
NvwalMayLead(const char *wal_directory)
{
	return !has_file(wal_directory, NVWAL_MUST_NOT_LEAD_FILE);
}

/* For a directory that has forgotten.  This too must be durable before the marker goes. */
bool
NvwalForbidLeading(const char *wal_directory, NvwalError *err)
{
	return create_file(
		wal_directory, NVWAL_MUST_NOT_LEAD_FILE,
		"This server may lack commits that it has acknowledged.  It removes this file\n"
		"when it has caught up with a primary.  \"nvwalctl status\" has the other ways.\n",
		err);
}

bool
NvwalAllowLeading(const char *wal_directory, NvwalError *err)
{
	return NvwalMayLead(wal_directory) || remove_file(wal_directory, NVWAL_MUST_NOT_LEAD_FILE, err);
}
