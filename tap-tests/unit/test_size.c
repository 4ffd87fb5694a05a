/*
 * test_size.c
 *	  Ring sizes as people type them.
 */
#include "postgres_fe.h"

#include "core/frontend/options.h"
#include "tap-tests/unit/tap.h"

int
main(void)
{
	static const struct
	{
		const char *text;
		int megabytes;
	} good[] = {
		{"2", 2},		{"1024", 1024}, {"64MB", 64},	   {"64m", 64},		 {"1GB", 1024},
		{"1 GB", 1024}, {"1gb", 1024},	{"1GiB", 1024},	   {"1.5G", 1536},	 {" 8 MB ", 8},
		{"010", 10},	{"4096kB", 4},	{"16TB", 1 << 24}, {"64MB\r\n", 64},
	};
	static const char *const bad[] = {
		"",		"MB",  "0",	  "1",	  "-64", "2.5",	  "2500kB", "17TB",	 "1,024",
		"0x40", "1e3", "inf", "64 B", "64X", "64MBs", "1 2",	"1.2.3",
	};
	int size;

	for (size_t i = 0; i < lengthof(good); i++)
		ok(NvwalParseSize(good[i].text, &size) && size == good[i].megabytes, "size %zu is %d MB", i,
		   good[i].megabytes);
	for (size_t i = 0; i < lengthof(bad); i++)
		ok(!NvwalParseSize(bad[i], &size), "\"%s\" is refused", bad[i]);
	return done_testing();
}
