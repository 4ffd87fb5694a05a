/*
 * test_marker.c
 *	  The marker's text.
 */
#include "postgres_fe.h"

#include "core/ring/marker.h"
#include "tap-tests/unit/tap.h"

#define FIELDS \
	"TOKEN: 000102030405060708090a0b0c0d0eff\nBACKUP LABEL: 00000000000001ff\nRING: /dev/dax0.0\n"

int
main(void)
{
	char text[] = "NVWAL MARKER 1\n" FIELDS;
	char directory[MAXPGPATH];
	NvwalMarker marker = {0};
	NvwalMarker read = {0};
	NvwalError err;
	bool found;
	int accepted = 0;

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

	for (size_t length = strlen(text); length-- > 0;)
	{
		text[length] = '\0';
		accepted += NvwalMarkerParse(text, "", &read, &err) || err.kind != NVWAL_ERROR_DAMAGED;
	}
	is(accepted, 0, "a marker cut short anywhere is damaged");

	snprintf(directory, sizeof(directory), "%s/marker.XXXXXX", getenv("TMPDIR"));
	ok(mkdtemp(directory) != NULL && NvwalMarkerRead(directory, &read, &found, &err) && !found,
	   "a missing marker is no error");

	memset(marker.ring_path, '\n', MAXPGPATH - 1);
	must(NvwalMarkerCreate(directory, &marker, &err), &err);
	ok(NvwalMarkerRead(directory, &read, &found, &err) && found &&
		   memcmp(&read, &marker, offsetof(NvwalMarker, pages_may_lead)) == 0 &&
		   !read.pages_may_lead,
	   "the longest and oddest path comes back");

	must(NvwalMarkerRemove(directory, &err), &err);
	ok(NvwalMarkerRead(directory, &read, &found, &err) && !found, "and the marker can be removed");
	return done_testing();
}
