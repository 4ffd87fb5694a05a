/*
 * arguments.c
 *	  nvwal-receivewal's command line: pg_receivewal's, and the ring's options.
 */
#include "postgres_fe.h"

#include <limits.h>

#include "common/logging.h"
#include "core/ring/window.h"
#include "fe_utils/option_utils.h"
#include "streamutil.h"
#include "walrecv/nvwal-receivewal/receivewal.h"

#define DEFAULT_STATUS_INTERVAL 10

enum
{
	OPTION_CREATE_SLOT = NVWAL_OPTION_FIRST_FREE,
	OPTION_DROP_SLOT,
	OPTION_DRAIN,
	OPTION_DRAIN_INTERVAL,
	OPTION_IF_NOT_EXISTS,
	OPTION_NO_RESERVE,
	OPTION_NO_SYNC,
	OPTION_SYNCHRONOUS,
	OPTION_POLL_LIMIT,
	OPTION_RDMA_LIBRARY,
	OPTION_RDMA_TRAFFIC_CLASS,
	OPTION_TRANSPORT,
};

static const struct option long_options[] = {
	{"compress", required_argument, NULL, 'Z'},
	{"create-slot", no_argument, NULL, OPTION_CREATE_SLOT},
	{"dbname", required_argument, NULL, 'd'},
	{"directory", required_argument, NULL, 'D'},
	{"drain", no_argument, NULL, OPTION_DRAIN},
	{"drop-slot", no_argument, NULL, OPTION_DROP_SLOT},
	{"endpos", required_argument, NULL, 'E'},
	{"host", required_argument, NULL, 'h'},
	{"if-not-exists", no_argument, NULL, OPTION_IF_NOT_EXISTS},
	{"no-loop", no_argument, NULL, 'n'},
	{"no-password", no_argument, NULL, 'w'},
	{"no-reserve-wal", no_argument, NULL, OPTION_NO_RESERVE},
	{"no-sync", no_argument, NULL, OPTION_NO_SYNC},
	{"nvwal-drain-interval", required_argument, NULL, OPTION_DRAIN_INTERVAL},
	{"nvwal-transport", required_argument, NULL, OPTION_TRANSPORT},
	{"password", no_argument, NULL, 'W'},
	{"port", required_argument, NULL, 'p'},
	{"slot", required_argument, NULL, 'S'},
	{"poll-limit", required_argument, NULL, OPTION_POLL_LIMIT},
	{"rdma-library", required_argument, NULL, OPTION_RDMA_LIBRARY},
	{"rdma-traffic-class", required_argument, NULL, OPTION_RDMA_TRAFFIC_CLASS},
	{"status-interval", required_argument, NULL, 's'},
	{"synchronous", no_argument, NULL, OPTION_SYNCHRONOUS},
	{"transport", required_argument, NULL, OPTION_TRANSPORT},
	{"username", required_argument, NULL, 'U'},
	{"verbose", no_argument, NULL, 'v'},
	NVWAL_LONG_OPTIONS,
	{0},
};

Arguments arguments = {.poll_limit = NVWAL_DEFAULT_POLL_LIMIT,
					   .status_interval = DEFAULT_STATUS_INTERVAL};

static void
usage(const char *name)
{
	printf("%s receives WAL into a directory, and acknowledges it as soon as\n"
		   "it is in a ring, in persistent or in ordinary memory.\n"
		   "\nUsage:\n"
		   "  %s -D DIR --nvwal-path=PATH [OPTION]...\n"
		   "  %s -D DIR --drain\n"
		   "  %s -S SLOTNAME --create-slot|--drop-slot [OPTION]...\n",
		   name, name, name, name);
	printf(
		"\nOptions:\n"
		"  -D, --directory=DIR       keep the WAL files in this existing directory\n"
		"  -E, --endpos=LSN          exit once WAL beyond this position has arrived\n"
		"  -n, --no-loop             exit when the connection is lost\n"
		"      --no-sync             accepted; WAL is made durable all the same\n"
		"      --poll-limit=USEC     how long to poll before sleeping (default: " CppAsString2(
			NVWAL_DEFAULT_POLL_LIMIT) ")\n"
									  "      --rdma-library=NAME   auto (default), librpma or verbs\n"
									  "      --rdma-traffic-class=N\n"
									  "                            RDMA's traffic class (default: the adapter's)\n"
									  "  -s, --status-interval=SECS\n"
									  "                            longest time between status updates, and between\n"
									  "                            drains (default: %d)\n"
									  "  -S, --slot=SLOTNAME       replication slot to use\n"
									  "      --synchronous         acknowledge at once (always on)\n"
									  "      --transport=NAME      tcp (default), rdma or prefer_rdma\n"
									  "  -v, --verbose             report each stream and segment\n"
									  "  -Z, --compress=METHOD[:DETAIL]\n"
									  "                            compress finished segments with gzip or lz4\n"
									  "  -V, --version             output version information, then exit\n"
									  "  -?, --help                show this help, then exit\n",
		DEFAULT_STATUS_INTERVAL);
	printf("\nOptions for the ring:\n"
		   "      --nvwal-path=PATH     its file or DAX device; a relative path lies in DIR\n"
		   "      --nvwal-size=SIZE     in MB or with a unit (default: as it is, or 1GB)\n"
		   "      --nvwal-memory        it is in ordinary memory, on a tmpfs; only commits\n"
		   "                            at remote_write rely on it\n"
		   "      --nvwal-drain-interval=TIME\n"
		   "                            how long such a ring may keep acknowledged WAL from\n"
		   "                            DIR, in ms or with a unit (default: %dms)\n"
		   "      --nvwal-emulate       treat any file as persistent memory (for trials)\n"
		   "\nOther actions:\n"
		   "      --drain               after a crash, move the ring's WAL into DIR; this\n"
		   "                            needs no server\n"
		   "      --create-slot         create the slot that --slot names\n"
		   "      --if-not-exists       succeed if that slot exists already\n"
		   "      --no-reserve-wal      let the new slot keep no WAL until it is used\n"
		   "      --drop-slot           drop the slot that --slot names\n"
		   "\nConnection options:\n"
		   "  -d, --dbname=CONNSTR      connection string\n"
		   "  -h, --host=HOSTNAME       database server host or socket directory\n"
		   "  -p, --port=PORT           database server port number\n"
		   "  -U, --username=NAME       connect as this database user\n"
		   "  -w, --no-password         never prompt for a password\n"
		   "  -W, --password            always prompt for a password\n"
		   "\nExit status:\n"
		   "  0  done, or stopped by a signal; DIR has all the WAL that was received\n"
		   "  1  failed\n"
		   "  2  failed, and some WAL may be only in the ring; see --drain\n",
		   NVWAL_DEFAULT_DRAIN_INTERVAL);
}

pg_noreturn static void
try_help(void)
{
	pg_log_error_hint("Try \"%s --help\" for more information.", progname);
	exit(1);
}

#define usage_error(...) (pg_log_error(__VA_ARGS__), try_help())

static void
set_action(Action action)
{
	bool clash = arguments.action != ACTION_STREAM && arguments.action != action;

	if (clash && action != ACTION_DRAIN && arguments.action != ACTION_DRAIN)
		usage_error("cannot use --create-slot together with --drop-slot");
	if (clash)
		usage_error("only one of --create-slot, --drop-slot and --drain can be used");
	arguments.action = action;
}

static NvwalTransport
parse_transport(const char *text)
{
	if (pg_strcasecmp(text, "tcp") == 0)
		return NVWAL_TRANSPORT_TCP;
	if (pg_strcasecmp(text, "rdma") == 0)
		return NVWAL_TRANSPORT_RDMA;
	if (pg_strcasecmp(text, "prefer_rdma") != 0)
		usage_error("invalid transport \"%s\", must be \"tcp\", \"rdma\" or \"prefer_rdma\"", text);
	return NVWAL_TRANSPORT_PREFER_RDMA;
}

static XLogRecPtr
parse_position(const char *text)
{
	char high[9];
	char low[9];
	char extra;

	if (sscanf(text, " %8[0-9a-fA-F]/%8[0-9a-fA-F] %c", high, low, &extra) != 2)
		usage_error("could not parse end position \"%s\", which must look like 0/15D68C50", text);
	return strtou64(high, NULL, 16) << 32 | strtou64(low, NULL, 16);
}

static void
parse_compression(const char *text)
{
	char *name;
	char *detail;
	char *problem;
	pg_compress_algorithm algorithm;

	parse_compress_options(text, &name, &detail);
	if (!parse_compress_algorithm(name, &algorithm))
		usage_error("unrecognized compression algorithm: \"%s\"", name);
	if (algorithm == PG_COMPRESSION_ZSTD)
		usage_error("compression with ZSTD is not yet supported");
	parse_compress_specification(algorithm, detail, &arguments.compression);
	problem = validate_compress_specification(&arguments.compression);
	if (problem != NULL)
		usage_error("invalid compression specification: %s", problem);
}

static void
parse_drain_interval(const char *text)
{
	if (NvwalParseTime(text, NVWAL_MAX_DRAIN_INTERVAL, &arguments.drain_interval))
		return;
	pg_log_error("invalid value \"%s\" for option --nvwal-drain-interval", text);
	pg_log_error_hint(
		"Give a whole number of milliseconds from 1ms to %ds, such as 10, 10ms or 0.5s.",
		NVWAL_MAX_DRAIN_INTERVAL / 1000);
	exit(1);
}

static bool
parse_connection_option(int option, char *value)
{
	if (option == 'd')
		connection_string = value;
	else if (option == 'h')
		dbhost = value;
	else if (option == 'p')
		dbport = value;
	else if (option == 'U')
		dbuser = value;
	else if (option == 'w' || option == 'W')
		dbgetpassword = option == 'W' ? 1 : -1;
	else
		return false;
	return true;
}

static void
parse_option(int option, char *value)
{
	switch (option)
	{
		case 'D':
			arguments.directory =
				value[0] != '\0' ? make_absolute_path(NvwalExpandHome(value)) : NULL;
			break;
		case 'E':
			arguments.end_position = parse_position(value);
			break;
		case 'n':
			arguments.no_loop = true;
			break;
		case 's':
			if (!option_parse_int(value, "-s/--status-interval", 0, INT_MAX / 1000,
								  &arguments.status_interval))
				exit(1);
			break;
		case 'S':
			arguments.slot = value;
			break;
		case 'v':
			arguments.verbose = true;
			break;
		case 'Z':
			parse_compression(value);
			break;
		case OPTION_CREATE_SLOT:
			set_action(ACTION_CREATE_SLOT);
			break;
		case OPTION_DROP_SLOT:
			set_action(ACTION_DROP_SLOT);
			break;
		case OPTION_DRAIN:
			set_action(ACTION_DRAIN);
			break;
		case OPTION_DRAIN_INTERVAL:
			parse_drain_interval(value);
			break;
		case OPTION_IF_NOT_EXISTS:
			arguments.slot_may_exist = true;
			break;
		case OPTION_NO_RESERVE:
			arguments.no_reserve = true;
			break;
		case OPTION_NO_SYNC:
			arguments.no_sync = true;
			break;
		case OPTION_SYNCHRONOUS:
			arguments.synchronous = true;
			break;
		case OPTION_POLL_LIMIT:
			if (!option_parse_int(value, "--poll-limit", 0, NVWAL_MAX_POLL_LIMIT,
								  &arguments.poll_limit))
				exit(1);
			break;
		case OPTION_RDMA_LIBRARY:
			arguments.rdma.library = NvwalParseLibrary(value);
			break;
		case OPTION_RDMA_TRAFFIC_CLASS:
			arguments.rdma.traffic_class = NvwalParseTrafficClass(value);
			break;
		case OPTION_TRANSPORT:
			arguments.transport = parse_transport(value);
			break;
		default:
			if (!parse_connection_option(option, value) &&
				!NvwalParseOption(&arguments.ring, option, value))
				try_help();
	}
}

/* Exits unless the command line is valid. */
void
ParseArguments(int argc, char **argv)
{
	int option;

	NvwalAnswerVersion(argv[1], progname);
	handle_help_version_opts(argc, argv, progname, usage);
	while ((option = getopt_long(argc, argv, "d:D:E:h:np:s:S:U:vwWZ:", long_options, NULL)) != -1)
		parse_option(option, optarg);
	if (optind < argc)
		usage_error("too many command-line arguments (first is \"%s\")", argv[optind]);
	if (arguments.synchronous && arguments.no_sync)
		usage_error("cannot use --synchronous together with --no-sync");

	if (arguments.action == ACTION_CREATE_SLOT || arguments.action == ACTION_DROP_SLOT)
	{
		if (arguments.slot == NULL)
			usage_error("%s needs a slot to be specified using --slot",
						arguments.action == ACTION_DROP_SLOT ? "--drop-slot" : "--create-slot");
	}
	else if (arguments.directory == NULL)
		usage_error("no target directory specified");
	else if (arguments.action == ACTION_STREAM && arguments.ring.path == NULL)
		usage_error("no ring specified with --nvwal-path");

	/* The other actions need no ring, and take the options of a stream as they are. */
	if (arguments.action == ACTION_STREAM)
		NvwalCheckOptions(&arguments.ring);
	if (arguments.drain_interval == 0)
		arguments.drain_interval = NVWAL_DEFAULT_DRAIN_INTERVAL;
	else if (!arguments.ring.memory)
		usage_error("--nvwal-drain-interval needs --nvwal-memory");
}
