/*
 * main.c
 *	  nvwalctl's command line.
 */
#include "postgres_fe.h"

#include "common/logging.h"
#include "core/frontend/options.h"
#include "tools/nvwalctl/nvwalctl.h"

static const char *progname;

static void
usage(void)
{
	printf("%s looks after the WAL ring of a server that is not running.\n\n", progname);
	printf("Usage:\n");
	printf("  %s discard [-D DATADIR] [--nvwal-path=PATH] [--force]\n", progname);
	printf("\nCommands:\n");
	printf("  discard                give up a ring, or go on without one that is lost\n");
	printf("\nOptions:\n");
	printf("  -D, --pgdata=DATADIR   data directory that is to do without its ring\n");
	printf("      --nvwal-path=PATH  the ring (default: the one that DATADIR was using)\n");
	printf("  -f, --force            do it; without this, only say what would be lost\n");
	printf("  -V, --version          output version information, then exit\n");
	printf("  -?, --help             show this help, then exit\n");
	printf("\nThe exit status is 0 if the command was carried out, and 1 if not.\n");
}

pg_noreturn static void
wrong_usage(void)
{
	pg_log_error_hint("Try \"%s --help\" for more information.", progname);
	exit(NVWALCTL_FAILED);
}

static Arguments
parse_options(int argc, char **argv)
{
	static const struct option long_options[] = {
		{"pgdata", required_argument, NULL, 'D'},
		{"nvwal-path", required_argument, NULL, NVWAL_OPTION_PATH},
		{"force", no_argument, NULL, 'f'},
		{NULL, 0, NULL, 0},
	};
	Arguments arguments = {0};
	NvwalOptions ring = {0};
	int option;

	while ((option = getopt_long(argc, argv, "D:f", long_options, NULL)) != -1)
	{
		if (option == 'D')
			arguments.data_directory = optarg;
		else if (option == 'f')
			arguments.force = true;
		else if (!NvwalParseOption(&ring, option, optarg))
			wrong_usage();
	}
	if (ring.path != NULL)
		arguments.ring_path = NvwalResolvePath(
			ring.path, arguments.data_directory != NULL ? arguments.data_directory : ".");
	return arguments;
}

int
main(int argc, char **argv)
{
	Arguments arguments;

	pg_logging_init(argv[0]);
	progname = get_progname(argv[0]);

	for (int i = 1; i < argc; i++)
	{
		if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-?") == 0)
		{
			usage();
			return NVWALCTL_OK;
		}
		if (strcmp(argv[i], "--version") == 0 || strcmp(argv[i], "-V") == 0)
		{
			puts("nvwalctl (PostgreSQL) " PG_VERSION);
			return NVWALCTL_OK;
		}
	}

	arguments = parse_options(argc, argv);
	if (optind == argc)
		pg_log_error("no command specified");
	else if (strcmp(argv[optind], "discard") != 0)
		pg_log_error("unrecognized command \"%s\"", argv[optind]);
	else if (optind + 1 < argc)
		pg_log_error("too many command-line arguments (first is \"%s\")", argv[optind + 1]);
	else if (arguments.data_directory == NULL && arguments.ring_path == NULL)
		pg_log_error("neither a data directory nor a ring specified");
	else
		return RunDiscard(&arguments);
	wrong_usage();
}
