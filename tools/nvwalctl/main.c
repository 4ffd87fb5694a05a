/*
 * main.c
 *	  nvwalctl's command line.
 */
#include "postgres_fe.h"

#include "common/logging.h"
#include "core/frontend/options.h"
#include "fe_utils/option_utils.h"
#include "tools/nvwalctl/nvwalctl.h"
#include "tools/nvwalctl/output.h"

#define SELFTEST_PORT 7470
#define SELFTEST_DISK "/var/tmp"

/* A letter stands for each option, though only -D, -f, -n and -o can be typed. */
static const struct option long_options[] = {
	{"pgdata", required_argument, NULL, 'D'},
	{"nvwal-path", required_argument, NULL, 'p'},
	{"nvwal-size", required_argument, NULL, 's'},
	{"nvwal-emulate", no_argument, NULL, 'e'},
	{"nvwal-memory", no_argument, NULL, 'm'},
	{"rdma", no_argument, NULL, 'r'},
	{"output", required_argument, NULL, 'o'},
	{"from", required_argument, NULL, 'F'},
	{"name", required_argument, NULL, 'N'},
	{"own-name", required_argument, NULL, 'O'},
	{"slot", required_argument, NULL, 'S'},
	{"primary-conninfo", required_argument, NULL, 'c'},
	{"connect", required_argument, NULL, 'i'},
	{"disk", required_argument, NULL, 'd'},
	{"listen", required_argument, NULL, 'L'},
	{"peer", required_argument, NULL, 'P'},
	{"port", required_argument, NULL, 'T'},
	{"secret-file", required_argument, NULL, 'K'},
	{"power-cut", no_argument, NULL, 'C'},
	{"rdma-library", required_argument, NULL, 'l'},
	{"rdma-traffic-class", required_argument, NULL, 't'},
	{"force", no_argument, NULL, 'f'},
	{"dry-run", no_argument, NULL, 'n'},
	{"json", no_argument, NULL, 'j'},
	{NULL, 0, NULL, 0},
};

typedef struct Command
{
	const char *name;
	int (*run)(const Arguments *arguments);
	const char *options; /* the letters of those that it takes */
	OutputStyle style;	 /* without --json */
	int failure;		 /* the exit status if it cannot do its job */
} Command;

static const Command commands[] = {
	{"check", RunCheck, "jpsemr", OUTPUT_SENTENCES, NVWALCTL_FAILED},
	{"preflight", RunPreflight, "jDipsemr", OUTPUT_SENTENCES, NVWALCTL_FAILED},
	{"selftest", RunSelftest, "jpemrdLPTKClt", OUTPUT_SENTENCES, NVWALCTL_FAILED},
	{"status", RunStatus, "jDp", OUTPUT_FIELDS, NVWALCTL_UNKNOWN},
	{"may-lead", RunMayLead, "jDp", OUTPUT_SENTENCES, NVWALCTL_FAILED},
	{"inspect", RunInspect, "jDp", OUTPUT_FIELDS, NVWALCTL_FAILED},
	{"drain", RunDrain, "jDponf", OUTPUT_SENTENCES, NVWALCTL_FAILED},
	{"disable", RunDisable, "jDpn", OUTPUT_SENTENCES, NVWALCTL_FAILED},
	{"refill", RunRefill, "jDpFNOfn", OUTPUT_SENTENCES, NVWALCTL_FAILED},
	{"rejoin", RunRejoin, "jDpFScn", OUTPUT_SENTENCES, NVWALCTL_FAILED},
	{"separate", RunSeparate, "jDpfn", OUTPUT_SENTENCES, NVWALCTL_FAILED},
	{"discard", RunDiscard, "jDpfn", OUTPUT_SENTENCES, NVWALCTL_FAILED},
};

static const char *progname;
static const Command *command;

/* Each option's argument, by its letter: "" if it takes none, NULL if not given. */
static const char *given[128];
static SimpleStringList sources; /* --from may be repeated */
static const char **source_names;
static bool stray_name; /* a --name that has no --from of its own */

static void
usage(void)
{
	printf("%s examines and looks after a WAL ring.\n\n", progname);
	printf("Usage:\n");
	printf("  %s check   PATH [--nvwal-size=SIZE] [--nvwal-memory | --nvwal-emulate]\n"
		   "                   [--rdma]\n",
		   progname);
	printf("  %s preflight [-D DIR] [--connect=CONNSTR]\n"
		   "                   [--nvwal-path=PATH [CHECK-OPTION...]]\n",
		   progname);
	printf("  %s selftest PATH [--nvwal-memory | --nvwal-emulate] [--disk=DIR]\n"
		   "                   [--peer=ADDRESS --secret-file=FILE [--power-cut] [--rdma]]\n",
		   progname);
	printf("  %s selftest --listen=ADDRESS --secret-file=FILE\n", progname);
	printf("  %s status  [-D DIR] [--nvwal-path=PATH]\n", progname);
	printf("  %s may-lead [-D DIR] [--nvwal-path=PATH]\n", progname);
	printf("  %s inspect [-D DIR] [--nvwal-path=PATH] [-- PG_WALDUMP-OPTION...]\n", progname);
	printf("  %s drain   [-D DIR] [--nvwal-path=PATH] [-n]\n", progname);
	printf("  %s drain   --nvwal-path=PATH -o OUTDIR [-n] [--force]\n", progname);
	printf("  %s disable [-D DIR] [--nvwal-path=PATH] [-n]\n", progname);
	printf("  %s refill  [-D DIR] {--from=SOURCE [--name=NAME]}... [--own-name=NAME]\n"
		   "                   [--nvwal-path=PATH] [-n] [--force]\n",
		   progname);
	printf("  %s rejoin  [-D DIR] --from=CONNSTR [--primary-conninfo=CONNSTR] [--slot=NAME]\n"
		   "                   [--nvwal-path=PATH] [-n]\n",
		   progname);
	printf("  %s separate [-D DIR] [--nvwal-path=PATH] [-n] [--force]\n", progname);
	printf("  %s discard [-D DIR] [--nvwal-path=PATH] [-n] [--force]\n", progname);
	printf("\nCommands:\n");
	printf("  check                  is this file or device fit for a ring?\n");
	printf("  preflight              what would break if this cluster moved to nvwal?\n");
	printf("  selftest               time a blank medium, and see it through a power cut\n");
	printf("  status                 is the directory running, safe to copy, or in trouble?\n");
	printf("  may-lead               may this server be promoted, or start as a primary?\n");
	printf("  inspect                show a ring's header and its WAL records\n");
	printf("  drain                  move a stopped server's WAL from its ring into pg_wal\n");
	printf("  disable                drain, and remove the settings, for stock PostgreSQL\n");
	printf("  refill                 fetch the WAL that a stopped server lacks\n");
	printf("  rejoin                 make a stopped server a standby of another\n");
	printf("  separate               let a restored copy start, apart from its source's ring\n");
	printf("  discard                give up a ring, or go on without one that is lost\n");
	printf("\nOptions:\n");
	printf("  -D, --pgdata=DIR       data directory, or that of its postgresql.conf (default:\n"
		   "                         $PGDATA, except for discard and with --nvwal-path)\n");
	printf("      --nvwal-path=PATH  the ring (default: the one that DIR was using)\n");
	printf("      --nvwal-size=SIZE  size to check for, in MB or with a unit (default: 1GB)\n");
	printf("      --nvwal-memory     check for a ring in ordinary memory\n");
	printf("      --nvwal-emulate    check for a trial without persistent memory\n");
	printf("      --rdma             require that the ring can receive WAL over RDMA\n");
	printf("      --connect=CONNSTR  how preflight logs in (default: as postmaster.pid says)\n");
	printf("  -o, --output=OUTDIR    copy the WAL into this directory instead, as segments\n");
	printf("      --from=SOURCE      a connection string; for refill also a folder of segments\n");
	printf("      --name=NAME        that source's name in synchronous_standby_names\n");
	printf("      --own-name=NAME    the refilled primary's own name there, if it has one\n");
	printf("      --primary-conninfo=CONNSTR\n"
		   "                         how the standby is to stream (default: as --from)\n");
	printf("      --slot=NAME        its replication slot (default: from its name)\n");
	printf("  -f, --force            go on although commits may be lost\n");
	printf("  -n, --dry-run          say what would be done, and change nothing\n");
	printf("      --json             print one JSON object\n");
	printf("  -V, --version          output version information, then exit\n");
	printf("  -?, --help             show this help, then exit\n");
	printf("\nOptions for selftest:\n");
	printf("      --disk=DIR         where to time fdatasync (default: %s)\n", SELFTEST_DISK);
	printf("      --listen=ADDRESS   be the twin, on the other machine\n");
	printf("      --peer=ADDRESS     test together with the twin at this address\n");
	printf("      --port=PORT        the twin's TCP port (default: %d)\n", SELFTEST_PORT);
	printf("      --secret-file=FILE a line of text that both machines have\n");
	printf("      --power-cut        write until the power is cut; run it again afterwards\n");
	printf("      --rdma-library=NAME, --rdma-traffic-class=N\n"
		   "                         as nvwal_rdma_library and nvwal_rdma_traffic_class\n");
	printf("\nExit status:\n");
	printf("  status                 0 running or safe to copy, 1 needs its ring or must not\n"
		   "                         lead, 2 a start would be refused, 3 could not tell\n");
	printf("  the other commands     0 done (check: fit; selftest: passed; may-lead: yes),\n"
		   "                         1 not; preflight: 0 only if it has checked\n"
		   "                         everything, and nothing would break\n");
}

pg_noreturn static void
wrong_usage(void)
{
	pg_log_error_hint("Try \"%s --help\" for more information.", progname);
	exit(command != NULL ? command->failure : NVWALCTL_FAILED);
}

#define usage_error(...) \
	do \
	{ \
		pg_log_error(__VA_ARGS__); \
		wrong_usage(); \
	} while (0)

static void
answer_help_or_version(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
	{
		NvwalAnswerVersion(argv[i], "nvwalctl");
		if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-?") == 0)
		{
			usage();
			exit(NVWALCTL_OK);
		}
	}
}

/* Fill in "given" and "command", and leave optind after the command's name. */
static void
read_command_line(int argc, char **argv)
{
	int option;
	int last_source = -1;

	source_names = pg_malloc0_array(const char *, argc);

	/* The exit status for a wrong option depends on the command, which may follow it. */
	while ((option = getopt_long(argc, argv, "D:fno:", long_options, NULL)) != -1)
	{
		given[option] = optarg != NULL ? optarg : "";
		if (option == 'F')
		{
			simple_string_list_append(&sources, given[option]);
			last_source++;
		}
		else if (option == 'N' && (last_source < 0 || source_names[last_source] != NULL))
			stray_name = true;
		else if (option == 'N')
			source_names[last_source] = given[option];
	}
	for (size_t i = 0; optind < argc && i < lengthof(commands); i++)
	{
		if (strcmp(argv[optind], commands[i].name) == 0)
			command = &commands[i];
	}

	if (given['?'] != NULL)
		wrong_usage();
	if (optind == argc)
		usage_error("no command specified");
	if (command == NULL)
		usage_error("unrecognized command \"%s\"", argv[optind]);
	optind++;
}

/* Refuse those of these options that are given. */
static void
forbid(const char *letters, const char *reason)
{
	for (const struct option *option = long_options; option->name != NULL; option++)
	{
		if (given[option->val] != NULL && strchr(letters, option->val) != NULL)
			usage_error("option --%s %s", option->name, reason);
	}
}

static void
check_selftest_options(void)
{
	if (given['L'] != NULL)
		forbid("pemrdPC", "is for the machine under test, and cannot be used with --listen");
	else if (given['P'] == NULL)
		forbid("rTKClt", "needs --peer");
	if (given['K'] == NULL)
		forbid("LP", "needs --secret-file");
}

static void
check_options(void)
{
	for (const struct option *option = long_options; option->name != NULL; option++)
	{
		const char *value = given[option->val];

		if (value != NULL && strchr(command->options, option->val) == NULL)
			usage_error("option --%s does not apply to %s", option->name, command->name);
		if (value != NULL && value[0] == '\0' && option->has_arg == required_argument)
			usage_error("option --%s must not be empty", option->name);
	}
	if (strchr(command->options, 'F') != NULL && sources.head == NULL)
		usage_error("no source specified with --from");
	if (simple_string_list_member(&sources, ""))
		usage_error("option --from must not be empty");
	if (stray_name)
		usage_error("each --name must follow a --from of its own");
	if (given['m'] != NULL && given['e'] != NULL)
		usage_error("--nvwal-memory and --nvwal-emulate exclude each other");
	if (command->run == RunDrain && given['f'] != NULL && given['o'] == NULL)
		usage_error("drain takes --force only with --output");
	if (command->run == RunRejoin && sources.head != sources.tail)
		usage_error("rejoin takes only one --from");
	if (command->run == RunPreflight && given['p'] == NULL)
		forbid("semr", "needs --nvwal-path");
	if (command->run == RunSelftest)
		check_selftest_options();
}

/* As an argument without an option's name */
static bool
takes_medium(void)
{
	return command->run == RunCheck || (command->run == RunSelftest && given['L'] == NULL);
}

/* Settle what the command is to work on. */
static void
choose_target(Arguments *arguments)
{
	const char *pgdata = getenv("PGDATA");
	bool has_ring = arguments->ring_path != NULL;

	if (arguments->listen != NULL)
		return;
	if (takes_medium() || arguments->output != NULL)
	{
		if (!has_ring || arguments->ring_path[0] == '\0')
			usage_error("no ring specified");
		if (arguments->directory != NULL)
			usage_error("options --pgdata and --output cannot be used together");
		return;
	}

	/* What discard destroys must be named. */
	if (arguments->directory == NULL && !has_ring && command->run != RunDiscard && pgdata != NULL &&
		pgdata[0] != '\0')
		arguments->directory = pgdata;
	if (arguments->directory != NULL)
		return;
	if (command->run == RunInspect || command->run == RunDiscard)
	{
		if (!has_ring)
			usage_error("neither a data directory nor a ring specified");
	}
	else if (command->run == RunDrain && has_ring)
		usage_error("neither a data directory nor an --output directory specified");
	else
		usage_error("no data directory specified");
}

static const char *
given_path(int letter)
{
	return given[letter] != NULL ? NvwalExpandHome(given[letter]) : NULL;
}

static void
parse_selftest_arguments(Arguments *arguments)
{
	arguments->disk = given['d'] != NULL ? given_path('d') : SELFTEST_DISK;
	arguments->listen = given['L'];
	arguments->peer = given['P'];
	arguments->secret_file = given_path('K');
	arguments->power_cut = given['C'] != NULL;
	arguments->port = SELFTEST_PORT;
	if (given['T'] != NULL &&
		!option_parse_int(given['T'], "--port", 1, PG_UINT16_MAX, &arguments->port))
		wrong_usage();
	if (given['l'] != NULL)
		arguments->rdma_options.library = NvwalParseLibrary(given['l']);
	if (given['t'] != NULL)
		arguments->rdma_options.traffic_class = NvwalParseTrafficClass(given['t']);
}

static Arguments
parse_arguments(int argc, char **argv)
{
	Arguments arguments = {.argv0 = argv[0]};
	NvwalOptions ring = {0};

	read_command_line(argc, argv);
	check_options();
	if (takes_medium() && given['p'] == NULL && optind < argc)
		given['p'] = argv[optind++];
	if (optind < argc && (command->run != RunInspect || argv[optind][0] != '-'))
		usage_error("too many command-line arguments (first is \"%s\")", argv[optind]);
	if (given['s'] != NULL)
		NvwalParseOption(&ring, NVWAL_OPTION_SIZE, given['s']);

	arguments.directory = given_path('D');
	arguments.ring_path = given_path('p');
	arguments.output = given_path('o');
	arguments.sources = sources;
	arguments.source_names = source_names;
	arguments.own_name = given['O'];
	arguments.primary_conninfo = given['c'];
	arguments.slot = given['S'];
	arguments.connect = given['i'];
	arguments.waldump_options = argv + optind;
	arguments.size_mb = ring.size_mb;
	arguments.emulate = given['e'] != NULL;
	arguments.memory = given['m'] != NULL;
	arguments.rdma = given['r'] != NULL;
	arguments.force = given['f'] != NULL;
	arguments.dry_run = given['n'] != NULL;
	arguments.json = given['j'] != NULL;
	parse_selftest_arguments(&arguments);
	choose_target(&arguments);
	return arguments;
}

int
main(int argc, char **argv)
{
	Arguments arguments;

	pg_logging_init(argv[0]);
	progname = get_progname(argv[0]);
	answer_help_or_version(argc, argv);
	arguments = parse_arguments(argc, argv);

	OutputBegin(arguments.json ? OUTPUT_JSON : command->style, command->failure);
	return OutputEnd(command->run(&arguments));
}
