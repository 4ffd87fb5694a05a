/*
 * fuzz_marker.c
 *	  Any text is either a marker with a path, or refused with a message.
 */
#include "postgres_fe.h"

#include "core/ring/marker.h"
#include "tap-tests/fuzz/fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	char *text = pnstrdup((const char *) data, size);
	NvwalMarker marker;
	NvwalError err;

	if (NvwalMarkerParse(text, "marker", &marker, &err))
	{
		REQUIRE(marker.ring_path[0] != '\0' && strstr(text, marker.ring_path) != NULL);
		REQUIRE(marker.memory
					? strstr(text, marker.exposed ? "\nEXPOSED: yes\n" : "\nEXPOSED: no\n") != NULL
					: !marker.exposed);
	}
	else
		REQUIRE(err.message[0] != '\0' && err.hint[0] != '\0');
	free(text);
	return 0;
}
