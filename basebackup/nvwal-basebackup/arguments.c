/*
 * arguments.c
 *	  What nvwal-basebackup's command line has beyond pg_basebackup's.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "basebackup/nvwal-basebackup/standby.h"
#include "common/logging.h"
#include "core/frontend/report.h"
#include "core/frontend/settings.h"
#include "streamutil.h"

enum
{
	OPTION_TRANSPORT = NVWAL_BACKUP_OPTION_FIRST_FREE,
	OPTION_HOST_FILE,
	OPTION_IGNORED,
};

const struct option StandbyOptions[] = {
	{"nvwal-transport", required_argument, NULL, OPTION_TRANSPORT},
	{"nvwal-settings", required_argument, NULL, OPTION_HOST_FILE},

	/* What Patroni gives to a replica method */
	{"connstring", required_argument, NULL, 'd'},
	{"datadir", required_argument, NULL, 'D'},
	{"role", required_argument, NULL, OPTION_IGNORED},
	{"scope", required_argument, NULL, OPTION_IGNORED},
	{NULL, 0, NULL, 0},
};

void
PrintUsage(const char *name)
{
	printf("%s builds a standby with a WAL ring from a running server.\n\n"
		   "Usage:\n"
		   "  %s -d CONNSTR -D DIRECTORY --nvwal-path=PATH [OPTION]...\n"
		   "  %s -d CONNSTR -D CONFIGURATION-DIRECTORY [OPTION]...\n",
		   name, name, name);
	NvwalBackupPrintOptions();
	printf("      --nvwal-transport=tcp|rdma|prefer_rdma\n"
		   "                            how the standby receives WAL (default: tcp)\n"
		   "      --nvwal-settings=FILE take the ring's options and the transport from a\n"
		   "                            file that the standby's configuration will include\n"
		   "\nOptions for the copy:\n"
		   "  -D, --pgdata=DIRECTORY    the standby's data directory, new or empty; or that\n"
		   "                            of a postgresql.conf which names it and the ring\n"
		   "  -c, --checkpoint=fast|spread\n"
		   "                            set fast or spread (default) checkpointing\n"
		   "  -S, --slot=SLOTNAME       replication slot for the copy and the standby\n"
		   "  -C, --create-slot         create that slot\n"
		   "  -r, --max-rate=RATE       maximum transfer rate (in kB/s, or with \"k\" or \"M\")\n"
		   "  -T, --tablespace-mapping=OLDDIR=NEWDIR\n"
		   "                            relocate tablespace in OLDDIR to NEWDIR\n"
		   "      --waldir=WALDIR       location for the write-ahead log directory\n"
		   "      --no-manifest         make no manifest, and so do not verify the copy\n"
		   "  -n, --no-clean            keep the directories after a failure\n"
		   "  -P, --progress            show progress (default on a terminal)\n"
		   "  -v, --verbose             output verbose messages\n"
		   "  -V, --version             output version information, then exit\n"
		   "  -?, --help                show this help, then exit\n"
		   "pg_basebackup's other options for a full, plain backup work too.\n"
		   "\nConnection options:\n"
		   "  -d, --dbname=CONNSTR      connection string; its application_name names the\n"
		   "                            standby in synchronous_standby_names\n"
		   "  -h, --host=HOSTNAME       database server host or socket directory\n"
		   "  -p, --port=PORT           database server port number\n"
		   "  -U, --username=NAME       connect as this role, which needs REPLICATION\n"
		   "  -w, --no-password         never prompt for password\n"
		   "  -W, --password            force password prompt\n"
		   "\nFor Patroni, --connstring is -d, --datadir is -D, and --scope and --role are\n"
		   "ignored.\n"
		   "\nExit status:\n"
		   "  0  the standby is ready to start\n"
		   "  1  an option, a check or the copy failed; nothing is left behind, but\n"
		   "     for a copy with pages whose checksums are wrong\n"
		   "  2  the copy failed verification; nothing is left behind\n"
		   "  3  it failed, and what the messages name could not be removed\n"
		   "After SIGINT, SIGTERM or SIGHUP it cleans up, and then ends by that signal.\n");
}

static const char *
parse_transport(const char *text)
{
	static const char *const transports[] = {"tcp", "rdma", "prefer_rdma"};

	for (size_t i = 0; i < lengthof(transports); i++)
	{
		if (pg_strcasecmp(text, transports[i]) == 0)
			return transports[i];
	}
	pg_fatal("invalid transport \"%s\", must be \"tcp\", \"rdma\" or \"prefer_rdma\"", text);
}

/* A setting as the server would read it from the host's file.  Exits on failure. */
static char *
host_setting(const char *postgres, const char *name)
{
	const char *file = standby.host_file;

	/* The server wants a data directory.  This one has no postgresql.auto.conf. */
	NvwalSetting options[] = {
		{.name = "config_file", .value = unconstify(char *, file)},
		{.name = "data_directory", .value = "/dev"},
	};
	NvwalError err;
	char *value;

	if (access(file, R_OK) != 0)
		pg_fatal("could not read file \"%s\": %m", file);
	value = NvwalAskServer(postgres, &(NvwalConfig){options, lengthof(options)}, name, &err);
	if (value != NULL)
		return value;
	NvwalLogError(&err);
	pg_fatal("could not read the settings in file \"%s\"", file);
}

static bool
has_ring_options(const NvwalOptions *ring)
{
	return ring->path != NULL || ring->size_mb != 0 || ring->emulate || ring->memory ||
		standby.transport != NULL;
}

/*
 * Act as if the host's settings had been given as options.  pg_rewind copies the
 * configuration files in a data directory from one host to another, so a cluster
 * manager needs a host's ring and address kept elsewhere.
 */
static void
take_host_file(NvwalOptions *ring)
{
	const char *postgres = FindProgram("postgres");
	char *path;

	if (has_ring_options(ring))
		pg_fatal("--nvwal-settings cannot be combined with --nvwal-path, --nvwal-size, "
				 "--nvwal-memory, --nvwal-emulate or --nvwal-transport");
	path = host_setting(postgres, "nvwal_path");
	if (path[0] == '\0')
		pg_fatal("file \"%s\" does not set nvwal_path", standby.host_file);
	NvwalParseOption(ring, NVWAL_OPTION_PATH, path);
	NvwalParseOption(ring, NVWAL_OPTION_SIZE, host_setting(postgres, "nvwal_size"));
	standby.transport = parse_transport(host_setting(postgres, "nvwal_transport"));
	ring->emulate = strcmp(host_setting(postgres, "nvwal_emulate"), "on") == 0;
	ring->memory = strcmp(host_setting(postgres, "nvwal_memory"), "on") == 0;
	if (ring->emulate && ring->memory)
	{
		pg_log_error("file \"%s\" sets nvwal_memory and nvwal_emulate, which exclude each other",
					 standby.host_file);
		pg_log_error_hint("Use nvwal_memory for real data, and nvwal_emulate for a trial.");
		exit(1);
	}
}

static void
finish_options(NvwalOptions *ring, bool has_directory)
{
	if (standby.host_file == NULL && !has_ring_options(ring))
		standby.host_file = standby.config_file;
	if (standby.host_file != NULL)
		take_host_file(ring);
	if (standby.transport == NULL)
		standby.transport = "tcp";
	if (has_directory && ring->path != NULL)
		return;
	pg_log_error(has_directory ? "no ring given with --nvwal-path or --nvwal-settings"
							   : "no data directory given with -D");
	pg_log_error_hint("Try \"%s --help\" for more information.", progname);
	exit(1);
}

/* -D means what it means to the server: a postgresql.conf there may name the data directory. */
static char *
find_data_directory(char *given)
{
	char *file = make_absolute_path(psprintf("%s/postgresql.conf", given));
	NvwalConfig config = {0};
	NvwalError ignored;
	const NvwalSetting *setting;

	/* The server will say what is wrong with a file, when it is asked for the ring. */
	NvwalReadConfig(&config, file, false, &ignored);
	setting = NvwalFindSetting(&config, "data_directory");
	standby.config_file = setting != NULL ? file : NULL;
	return setting != NULL ? setting->value : given;
}

/* Anyone can read a command line, and a connection string may hold a password. */
static char *
conceal(char *argument)
{
	char *copy = pg_strdup(argument);

	memset(argument, 'x', strlen(argument));
	return copy;
}

/* NvwalBackupExtension's take_option() */
bool
TakeOption(int option, const char *name, NvwalOptions *ring)
{
	static bool has_directory;

	if (option == 'D' || option == OPTION_HOST_FILE || strcmp(name, "waldir") == 0)
		optarg = NvwalExpandHome(optarg);
	switch (option)
	{
		case OPTION_TRANSPORT:
			standby.transport = parse_transport(optarg);
			return true;
		case OPTION_HOST_FILE:
			standby.host_file = optarg;
			return true;
		case OPTION_IGNORED:
			return true;
		case 'F':
			if (strcmp(optarg, "n") != 0 && strcmp(optarg, "nvwal") != 0 &&
				strcmp(optarg, "p") != 0 && strcmp(optarg, "plain") != 0)
				pg_fatal("a standby cannot be built in format \"%s\"", optarg);
			optarg = "nvwal";
			return false;
		case 't':
			if (strcmp(optarg, "client") != 0)
				pg_fatal("a standby is built on this host, and not in target \"%s\"", optarg);
			return false;
		case 'd':
			optarg = conceal(optarg);
			return false;
		case 'D':
			has_directory = optarg[0] != '\0';
			if (has_directory)
				optarg = find_data_directory(optarg);
			return false;
		case -1:
			/* A stray word is the likelier mistake, and pg_basebackup names it. */
			if (optind == standby.argc)
			{
				finish_options(ring, has_directory);
				pg_logging_init(BACKUP_PROGRAM);
			}
			return false;
		default:
			return false;
	}
}
