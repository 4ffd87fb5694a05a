/*
 * arguments.c
 *	  nvwal-basebackup's command line.
 *
 * Most options are pg_basebackup's, and are passed on for it to check.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "basebackup/hooks.h"
#include "basebackup/nvwal-basebackup/arguments.h"
#include "basebackup/nvwal-basebackup/child.h"
#include "basebackup/nvwal-basebackup/hostfile.h"
#include "common/logging.h"
#include "fe_utils/option_utils.h"
#include "streamutil.h"

enum
{
	OPTION_TRANSPORT = NVWAL_BACKUP_OPTION_FIRST_FREE,
	OPTION_HOST_FILE,
	OPTION_IGNORED,
	OPTION_MANIFEST_CHECKSUMS,
	OPTION_MANIFEST_FORCE_ENCODE,
	OPTION_NO_ESTIMATE_SIZE,
	OPTION_NO_MANIFEST,
	OPTION_NO_SLOT,
	OPTION_NO_VERIFY_CHECKSUMS,
	OPTION_SYNC_METHOD,
	OPTION_WALDIR,
};

#define SHORT_OPTIONS "c:Cd:D:F:h:i:l:nNp:Pr:Rs:S:t:T:U:vwWX:zZ:"

static const struct option long_options[] = {
	NVWAL_BACKUP_LONG_OPTIONS,
	{"nvwal-transport", required_argument, NULL, OPTION_TRANSPORT},
	{"nvwal-settings", required_argument, NULL, OPTION_HOST_FILE},
	{"checkpoint", required_argument, NULL, 'c'},
	{"compress", required_argument, NULL, 'Z'},
	{"create-slot", no_argument, NULL, 'C'},
	{"dbname", required_argument, NULL, 'd'},
	{"format", required_argument, NULL, 'F'},
	{"gzip", no_argument, NULL, 'z'},
	{"host", required_argument, NULL, 'h'},
	{"incremental", required_argument, NULL, 'i'},
	{"label", required_argument, NULL, 'l'},
	{"manifest-checksums", required_argument, NULL, OPTION_MANIFEST_CHECKSUMS},
	{"manifest-force-encode", no_argument, NULL, OPTION_MANIFEST_FORCE_ENCODE},
	{"max-rate", required_argument, NULL, 'r'},
	{"no-clean", no_argument, NULL, 'n'},
	{"no-estimate-size", no_argument, NULL, OPTION_NO_ESTIMATE_SIZE},
	{"no-manifest", no_argument, NULL, OPTION_NO_MANIFEST},
	{"no-password", no_argument, NULL, 'w'},
	{"no-slot", no_argument, NULL, OPTION_NO_SLOT},
	{"no-sync", no_argument, NULL, 'N'},
	{"no-verify-checksums", no_argument, NULL, OPTION_NO_VERIFY_CHECKSUMS},
	{"password", no_argument, NULL, 'W'},
	{"pgdata", required_argument, NULL, 'D'},
	{"port", required_argument, NULL, 'p'},
	{"progress", no_argument, NULL, 'P'},
	{"slot", required_argument, NULL, 'S'},
	{"status-interval", required_argument, NULL, 's'},
	{"sync-method", required_argument, NULL, OPTION_SYNC_METHOD},
	{"tablespace-mapping", required_argument, NULL, 'T'},
	{"target", required_argument, NULL, 't'},
	{"username", required_argument, NULL, 'U'},
	{"verbose", no_argument, NULL, 'v'},
	{"wal-method", required_argument, NULL, 'X'},
	{"waldir", required_argument, NULL, OPTION_WALDIR},
	{"write-recovery-conf", no_argument, NULL, 'R'},

	/* What Patroni gives to a replica method.  pg_basebackup gets the names above. */
	{"connstring", required_argument, NULL, 'd'},
	{"datadir", required_argument, NULL, 'D'},
	{"role", required_argument, NULL, OPTION_IGNORED},
	{"scope", required_argument, NULL, OPTION_IGNORED},
	{NULL, 0, NULL, 0},
};

static void
usage(const char *name)
{
	printf("%s builds a standby with a WAL ring from a running server.\n\n"
		   "Usage:\n"
		   "  %s -d CONNSTR -D DIRECTORY --nvwal-path=PATH [OPTION]...\n",
		   name, name);
	NvwalBackupPrintOptions();
	printf("      --nvwal-transport=tcp|rdma|prefer_rdma\n"
		   "                            how the standby receives WAL (default: tcp)\n"
		   "      --nvwal-settings=FILE take the path, size, emulation and transport from a\n"
		   "                            file that the standby's configuration will include\n"
		   "\nOptions for the copy:\n"
		   "  -D, --pgdata=DIRECTORY    the standby's data directory, new or empty\n"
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

pg_noreturn static void
suggest_help(void)
{
	pg_log_error_hint("Try \"%s --help\" for more information.", progname);
	exit(1);
}

/* Add a word to pg_basebackup's command line. */
static void
pass_on(Arguments *arguments, const char *word)
{
	int count = 1;

	while (arguments->backup_command[count] != NULL)
		count++;
	arguments->backup_command = pg_realloc(arguments->backup_command, (count + 2) * sizeof(char *));
	arguments->backup_command[count] = word;
	arguments->backup_command[count + 1] = NULL;
}

static void
pass_on_option(Arguments *arguments, int option, const char *value)
{
	const struct option *entry = long_options;

	while (entry->val != option)
		entry++;
	pass_on(arguments,
			entry->has_arg == no_argument ? psprintf("--%s", entry->name)
										  : psprintf("--%s=%s", entry->name, value));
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

static void
check_format(const char *text)
{
	if (strcmp(text, "n") != 0 && strcmp(text, "nvwal") != 0 && strcmp(text, "p") != 0 &&
		strcmp(text, "plain") != 0)
		pg_fatal("a standby cannot be built in format \"%s\"", text);
}

/* Note what concerns us too.  Returns false if pg_basebackup is not to see it. */
static bool
take_option(Arguments *arguments, int option, char *value)
{
	switch (option)
	{
		case OPTION_TRANSPORT:
			arguments->transport = parse_transport(value);
			return false;
		case OPTION_HOST_FILE:
			arguments->host_file = value;
			return false;
		case OPTION_IGNORED:
			return false;
		case 'F':
			check_format(value);
			return false;
		case 't':
			if (strcmp(value, "client") != 0)
				pg_fatal("a standby is built on this host, and not in target \"%s\"", value);
			return false;
		case 'X':
			arguments->has_wal = strcmp(value, "n") != 0 && strcmp(value, "none") != 0;
			break;
		case 'd':
			connection_string = value;
			return false;
		case 'w':
		case 'W':
			dbgetpassword = option == 'W' ? 1 : -1;
			return false;
		case 'h':
			dbhost = value;
			break;
		case 'p':
			dbport = value;
			break;
		case 'U':
			dbuser = value;
			break;
		case 'D':
			arguments->data_directory = value;
			break;
		case 'S':
			arguments->slot = value;
			break;
		case 'C':
			arguments->create_slot = true;
			break;
		case 'n':
			arguments->keep_directories = true;
			break;
		case 'P':
			arguments->progress = true;
			break;
		case OPTION_NO_MANIFEST:
			arguments->manifest = false;
			break;
		case '?':
			suggest_help();
		default:
			NvwalParseOption(&arguments->ring, option, value);
	}
	return true;
}

static void
handle_option(Arguments *arguments, int option, char *value)
{
	if (option == 'D' || option == OPTION_WALDIR || option == OPTION_HOST_FILE)
		value = NvwalExpandHome(value);
	if (take_option(arguments, option, value))
		pass_on_option(arguments, option, value);
}

/* Act as if the host's settings had been given as options. */
static void
take_host_file(Arguments *arguments, const char *postgres)
{
	const NvwalOptions *ring = &arguments->ring;
	const char *file = arguments->host_file;
	char *path;

	if (ring->path != NULL || ring->size_mb != 0 || ring->emulate || arguments->transport != NULL)
		pg_fatal("--nvwal-settings cannot be combined with --nvwal-path, --nvwal-size, "
				 "--nvwal-emulate or --nvwal-transport");
	path = HostSetting(postgres, file, "nvwal_path");
	if (path[0] == '\0')
		pg_fatal("file \"%s\" does not set nvwal_path", file);
	handle_option(arguments, NVWAL_OPTION_PATH, path);
	handle_option(arguments, NVWAL_OPTION_SIZE, HostSetting(postgres, file, "nvwal_size"));
	handle_option(arguments, OPTION_TRANSPORT, HostSetting(postgres, file, "nvwal_transport"));
	if (strcmp(HostSetting(postgres, file, "nvwal_emulate"), "on") == 0)
		handle_option(arguments, NVWAL_OPTION_EMULATE, NULL);
}

/* Exits if the command line is wrong, or asks for help. */
void
ParseArguments(int argc, char **argv, Arguments *arguments)
{
	bool can_show_progress = isatty(STDERR_FILENO);
	int option;

	handle_help_version_opts(argc, argv, progname, usage);

	*arguments = (Arguments){.manifest = true, .has_wal = true};
	arguments->backup_command = pg_malloc0(2 * sizeof(char *));
	pass_on(arguments, "--format=nvwal");
	pass_on(arguments, "--write-recovery-conf");
	pass_on(arguments, "--no-password");

	while ((option = getopt_long(argc, argv, SHORT_OPTIONS, long_options, NULL)) != -1)
	{
		handle_option(arguments, option, optarg);
		if (option == OPTION_NO_ESTIMATE_SIZE)
			can_show_progress = false;
	}
	if (can_show_progress)
		handle_option(arguments, 'P', NULL);
	if (arguments->host_file != NULL)
		take_host_file(arguments, FindProgram(argv[0], "postgres"));
	if (arguments->transport == NULL)
		arguments->transport = "tcp";

	if (optind < argc)
		pg_log_error("too many command-line arguments (first is \"%s\")", argv[optind]);
	else if (arguments->data_directory == NULL || arguments->data_directory[0] == '\0')
		pg_log_error("no data directory given with -D");
	else if (arguments->ring.path == NULL)
		pg_log_error("no ring given with --nvwal-path or --nvwal-settings");
	else
		return;
	suggest_help();
}
