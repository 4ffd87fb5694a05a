/*
 * options.h
 *	  The --nvwal-* options that client programs share.
 */
#ifndef NVWAL_OPTIONS_H
#define NVWAL_OPTIONS_H

#include "core/ring/ring.h"
#include "core/transport/transport.h"
#include "getopt_long.h"

typedef struct NvwalOptions
{
	char *path;	 /* as typed; NULL if not given */
	int size_mb; /* 0 if not given */
	bool emulate;
	bool memory;
} NvwalOptions;

/* Values for getopt_long(), clear of those that PostgreSQL's programs use. */
enum
{
	NVWAL_OPTION_PATH = 1000,
	NVWAL_OPTION_SIZE,
	NVWAL_OPTION_EMULATE,
	NVWAL_OPTION_MEMORY,
	NVWAL_OPTION_FIRST_FREE,
};

/* clang-format off */
#define NVWAL_LONG_OPTIONS \
	{"nvwal-path", required_argument, NULL, NVWAL_OPTION_PATH}, \
	{"nvwal-size", required_argument, NULL, NVWAL_OPTION_SIZE}, \
	{"nvwal-emulate", no_argument, NULL, NVWAL_OPTION_EMULATE}, \
	{"nvwal-memory", no_argument, NULL, NVWAL_OPTION_MEMORY}
/* clang-format on */

extern bool NvwalParseSize(const char *text, int *size_mb);
extern bool NvwalParseTime(const char *text, int most_ms, int *time_ms);
extern char *NvwalExpandHome(const char *path);
extern bool NvwalParseOption(NvwalOptions *options, int option, const char *argument);
extern NvwalRdmaLibrary NvwalParseLibrary(const char *text);
extern int NvwalParseTrafficClass(const char *text);
extern void NvwalCheckOptions(const NvwalOptions *options);
extern void NvwalAnswerVersion(const char *argument, const char *program);
extern void NvwalPrintOptions(const char *default_size);
extern char *NvwalResolvePath(const char *ring_path, const char *data_directory);

#endif /* NVWAL_OPTIONS_H */
