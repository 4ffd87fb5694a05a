/*
 * test_marker.c
 *	  The marker's text.
 */
#include "postgres_fe.h"

#include "core/ring/marker.h"
#include "tap-tests/unit/tap.h"

#define FIELDS \
	"TOKEN: 000102030405060708090a0b0c0d0eff\nBACKUP LABEL: 00000000000001ff\nRING: /dev/dax0.0\n"

#define MEMORY_MARKER(version, exposure) \
	"NVWAL MARKER " version "\nTOKEN: 000102030405060708090a0b0c0d0eff\n" \
	"BACKUP LABEL: 00000000000001ff\n" exposure "RING: /dev/shm/ring\n"

static bool
is_damaged(const char *text)
{
	NvwalMarker marker;
	NvwalError err;

	return !NvwalMarkerParse(text, "", &marker, &err) && err.kind == NVWAL_ERROR_DAMAGED;
}

static bool
is_damaged_wherever_cut(char *text)
{
	bool damaged = true;

	for (size_t length = strlen(text); length-- > 0;)
	{
		text[length] = '\0';
		damaged &= is_damaged(text);
	}
	return damaged;
}

static void
test_format_3(void)
{
	char text[] = MEMORY_MARKER("3", "EXPOSED: yes\n");
	NvwalMarker marker;
	NvwalError err;

	ok(NvwalMarkerParse(text, "", &marker, &err) && marker.memory && marker.exposed &&
		   !marker.pages_may_lead && marker.backup_label == 0x1ff &&
		   strcmp(marker.ring_path, "/dev/shm/ring") == 0,
	   "format 3 is a memory ring's, and says that its owner is exposed");
	ok(NvwalMarkerParse("NVWAL MARKER 2\n" FIELDS, "", &marker, &err) && !marker.memory &&
		   !marker.exposed,
	   "format 2 says neither");
	ok(NvwalMarkerParse(MEMORY_MARKER("3", "EXPOSED: no\n"), "", &marker, &err) && marker.memory &&
		   !marker.exposed,
	   "format 3 may say that it is not");
	ok(is_damaged(MEMORY_MARKER("3", "")) && is_damaged(MEMORY_MARKER("3", "EXPOSED: \n")) &&
		   is_damaged(MEMORY_MARKER("3", "EXPOSED: not sure\n")) && is_damaged_wherever_cut(text),
	   "but nothing else is taken for a no");
	ok(is_damaged(MEMORY_MARKER("2", "EXPOSED: no\n")), "format 2 has no such line");
	ok(!NvwalMarkerParse(MEMORY_MARKER("4", "EXPOSED: no\n"), "", &marker, &err) &&
		   err.kind == NVWAL_ERROR_REFUSED,
	   "format 4 is unknown");
}

static bool
comes_back(const char *directory, NvwalMarker *marker, bool exposed)
{
	NvwalMarker read = {0};
	NvwalError err;
	bool found;

	marker->memory = true;
	marker->exposed = exposed;
	return NvwalMarkerCreate(directory, marker, &err) &&
		NvwalMarkerRead(directory, &read, &found, &err) && read.memory && read.exposed == exposed &&
		strcmp(read.ring_path, marker->ring_path) == 0;
}

static void
test_forgetting(const char *directory)
{
	NvwalError err;

	must(NvwalSetForgotten(directory, &err), &err);
	ok(NvwalHasForgotten(directory) && NvwalMayLead(directory),
	   "to forget does not forbid leading");
	must(NvwalForbidLeading(directory, &err), &err);
	ok(!NvwalMayLead(directory), "that takes a file of its own");
	must(NvwalAllowLeading(directory, &err), &err);
	ok(NvwalHasForgotten(directory) && NvwalMayLead(directory), "which can go alone");
	must(NvwalForbidLeading(directory, &err) && NvwalClearForgotten(directory, &err), &err);
	ok(!NvwalHasForgotten(directory) && NvwalMayLead(directory), "and goes with the other");
}

int
main(void)
{
	char text[] = "NVWAL MARKER 1\n" FIELDS;
	char directory[MAXPGPATH];
	NvwalMarker marker = {0};
	NvwalMarker read = {0};
	NvwalError err;
	bool found;

	ok(NvwalMarkerParse(text, "", &marker, &err) && marker.token[1] == 1 &&
		   marker.token[15] == 0xff && marker.backup_label == 0x1ff &&
		   strcmp(marker.ring_path, "/dev/dax0.0") == 0 && marker.pages_may_lead,
	   "format 1 is read, and does not vouch for the data pages");
	ok(NvwalMarkerParse("NVWAL MARKER 2\n" FIELDS, "", &marker, &err) && marker.token[15] == 0xff &&
		   !marker.pages_may_lead,
	   "format 2 does");
	ok(!NvwalMarkerParse("NVWAL MARKER 12\n" FIELDS, "", &read, &err) &&
		   err.kind == NVWAL_ERROR_REFUSED,
	   "a newer format is refused, and not taken for damage");

	ok(is_damaged_wherever_cut(text), "a marker cut short anywhere is damaged");
	test_format_3();

	snprintf(directory, sizeof(directory), "%s/marker.XXXXXX", getenv("TMPDIR"));
	ok(mkdtemp(directory) != NULL && NvwalMarkerRead(directory, &read, &found, &err) && !found,
	   "a missing marker is no error");

	memset(marker.ring_path, '\n', MAXPGPATH - 1);
	must(NvwalMarkerCreate(directory, &marker, &err), &err);
	ok(NvwalMarkerRead(directory, &read, &found, &err) && found &&
		   memcmp(&read, &marker, offsetof(NvwalMarker, pages_may_lead)) == 0 &&
		   !read.pages_may_lead,
	   "the longest and oddest path comes back");
	ok(!read.memory && comes_back(directory, &marker, true) &&
		   comes_back(directory, &marker, false),
	   "also in format 3, exposed or not");

	must(NvwalMarkerRemove(directory, &err), &err);
	ok(NvwalMarkerRead(directory, &read, &found, &err) && !found, "and the marker can be removed");
	test_forgetting(directory);
	return done_testing();
}
