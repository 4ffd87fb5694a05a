/*
 * options.c
 *	  The --nvwal-* options that client programs share.
 */
#include "postgres_fe.h"

#include <ctype.h>
#include <math.h>

#include "common/logging.h"
#include "core/frontend/options.h"
#include "core/ring/version.h"

/* Returns what follows the number and any blanks, or NULL if there is no number. */
static const char *
parse_number(const char *text, double *number)
{
	char *rest;

	/* strtod() would also take signs, exponents, hexadecimal and "inf". */
	text += strspn(text, " \t");
	*number = strtod(text, &rest);
	if (rest == text || rest != text + strspn(text, "0123456789."))
		return NULL;
	return rest + strspn(rest, " \t");
}

/* Parse a size as people type it: "1GB", "1 gb", "1.5G", "1GiB", or "1024" for MB. */
bool
NvwalParseSize(const char *text, int *size_mb)
{
	static const char prefixes[] = "kmgt";
	const char *prefix;
	double size;
	const char *rest = parse_number(text, &size);

	if (rest == NULL)
		return false;
	prefix = *rest != '\0' ? strchr(prefixes, pg_ascii_tolower(*rest)) : NULL;
	if (prefix != NULL)
	{
		size = ldexp(size, 10 * (int) (prefix - prefixes - 1));
		rest++;
		if (pg_strncasecmp(rest, "ib", 2) == 0)
			rest += 2;
		else if (pg_ascii_tolower(*rest) == 'b')
			rest++;
	}

	if (rest[strspn(rest, " \t\r\n")] != '\0' || size != floor(size) || size < NVWAL_MIN_SIZE_MB ||
		size > NVWAL_MAX_SIZE_MB)
		return false;
	*size_mb = (int) size;
	return true;
}

/* Parse a time as people type it: "10ms", "10 ms", "0.5s", "2 seconds", or "10" for ms. */
bool
NvwalParseTime(const char *text, int most_ms, int *time_ms)
{
	static const struct
	{
		const char *name;
		double microseconds;
	} units[] = {
		{"", 1e3},	  {"us", 1},	   {"usec", 1},			 {"microsecond", 1},
		{"ms", 1e3},  {"msec", 1e3},   {"millisecond", 1e3}, {"s", 1e6},
		{"sec", 1e6}, {"second", 1e6}, {"min", 6e7},		 {"minute", 6e7},
	};
	double number;
	const char *unit = parse_number(text, &number);
	size_t length = unit != NULL ? strcspn(unit, " \t\r\n") : 0;

	if (unit == NULL || unit[length + strspn(unit + length, " \t\r\n")] != '\0')
		return false;
	if (length > strlen("sec") && pg_ascii_tolower(unit[length - 1]) == 's')
		length--;
	for (size_t i = 0; i < lengthof(units); i++)
	{
		double time = rint(number * units[i].microseconds) / 1000;

		if (strlen(units[i].name) == length && pg_strncasecmp(unit, units[i].name, length) == 0 &&
			time == floor(time) && time >= 1 && time <= most_ms)
		{
			*time_ms = (int) time;
			return true;
		}
	}
	return false;
}

/* A shell leaves the tilde in --option=~/path alone.  The result is malloc'd. */
char *
NvwalExpandHome(const char *path)
{
	char home[MAXPGPATH];

	return strncmp(path, "~/", 2) == 0 && get_home_path(home) ? psprintf("%s%s", home, path + 1)
															  : pg_strdup(path);
}

/* Returns false if the option is not one of ours, and exits if it is wrong. */
bool
NvwalParseOption(NvwalOptions *options, int option, const char *argument)
{
	switch (option)
	{
		case NVWAL_OPTION_PATH:
			if (argument[0] == '\0' || strpbrk(argument, "\r\n") != NULL)
				pg_fatal("--nvwal-path must name a file or DAX device, on one line");
			options->path = NvwalExpandHome(argument);
			return true;
		case NVWAL_OPTION_SIZE:
			if (NvwalParseSize(argument, &options->size_mb))
				return true;
			pg_log_error("invalid value \"%s\" for option --nvwal-size", argument);
			pg_log_error_hint("Give a whole number of megabytes from 2MB to 16TB, "
							  "such as 64, 64MB or 1GB.");
			exit(1);
		case NVWAL_OPTION_EMULATE:
			options->emulate = true;
			return true;
		case NVWAL_OPTION_MEMORY:
			options->memory = true;
			return true;
		default:
			return false;
	}
}

/* The argument of --rdma-library */
NvwalRdmaLibrary
NvwalParseLibrary(const char *text)
{
	for (size_t i = 0; i < lengthof(NvwalLibraryNames); i++)
	{
		if (pg_strcasecmp(text, NvwalLibraryNames[i]) == 0)
			return (NvwalRdmaLibrary) i;
	}
	pg_fatal("invalid RDMA library \"%s\", must be \"auto\", \"librpma\" or \"verbs\"", text);
}

/* The argument of --rdma-traffic-class.  Switches' manuals give it in hexadecimal too. */
int
NvwalParseTrafficClass(const char *text)
{
	char *rest;
	long value = strtol(text, &rest, 0);

	if (rest == text || rest[strspn(rest, " \t")] != '\0' || value < 0 || value > PG_UINT8_MAX)
		pg_fatal("invalid traffic class \"%s\", must be a number from 0 to 255", text);
	return (int) value;
}

/* Call this after the last option. */
void
NvwalCheckOptions(const NvwalOptions *options)
{
	if (options->emulate && options->memory)
	{
		pg_log_error("--nvwal-memory and --nvwal-emulate exclude each other");
		pg_log_error_hint("Use --nvwal-memory for real data, and --nvwal-emulate for a trial.");
		exit(1);
	}
	if (options->path == NULL && options->memory)
		pg_fatal("--nvwal-memory needs --nvwal-path");
	if (options->path == NULL && (options->size_mb != 0 || options->emulate))
		pg_fatal("%s needs --nvwal-path", options->emulate ? "--nvwal-emulate" : "--nvwal-size");
}

void
NvwalPrintOptions(const char *default_size)
{
	printf(_("\nOptions for the WAL ring:\n"));
	printf(_("      --nvwal-path=PATH     file or DAX device for the ring; a relative path\n"
			 "                            lies in the data directory\n"));
	printf(_("      --nvwal-size=SIZE     size of the ring, in MB or with a unit\n"
			 "                            (default: %s)\n"),
		   default_size);
	printf(_("      --nvwal-memory        the ring is in ordinary memory, on a tmpfs\n"));
	printf(_("      --nvwal-emulate       treat any file as persistent memory (for trials)\n"));
}

/* The absolute path, malloc'd, that a server in "data_directory" would open. */
char *
NvwalResolvePath(const char *ring_path, const char *data_directory)
{
	char *joined = is_absolute_path(ring_path) ? pg_strdup(ring_path)
											   : psprintf("%s/%s", data_directory, ring_path);
	char *absolute = make_absolute_path(joined);

	if (absolute == NULL)
		exit(1);
	pg_free(joined);
	return absolute;
}

/*
 * If the argument, which may be NULL, asks for the version, print it and exit.
 * The first line is as in PostgreSQL's programs, for whatever parses it.
 */
void
NvwalAnswerVersion(const char *argument, const char *program)
{
	if (argument == NULL || (strcmp(argument, "--version") != 0 && strcmp(argument, "-V") != 0))
		return;
	printf("%s (PostgreSQL) " PG_VERSION "\nnvwal " NVWAL_VERSION "\n", program);
	exit(0);
}
