/*
 * startup.c
 *	  What a start reads: the control file, the settings, the rules for logins and
 *	  the libraries to preload.  None of this needs a running server.
 */
#include "postgres_fe.h"

#include "access/xlog_internal.h"
#include "common/string.h"
#include "core/frontend/settings.h"
#include "core/ring/files.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/preflight/preflight.h"
#include "tools/nvwalctl/steps.h"

/* A data directory with only the files that "postgres -C" reads */
#define STAND_IN "stand-in"
#define AUTO_CONF "postgresql.auto.conf"

#define LOGIN_REMEDY \
	"Correct or remove it.  If this build lacks the method, use nvwal's package, which has all " \
	"of Debian's."

/*
 * Take a start as far as it goes without shared memory or a socket.  Asking for a
 * setting that is computed from the control file does that.  It also locks the
 * data directory, which is why that is a stand-in.
 */
static char *
rehearse_start(NvwalConfig options, Program *postgres)
{
	const char *words[] = {"-C", "data_checksums", "-D", ScratchPath(STAND_IN), NULL};

	AddOption(&options, "data_directory", ScratchPath(STAND_IN));
	AddOption(&options, "nvwal_path", "");
	AddOption(&options, "shared_preload_libraries", "");
	AddOption(&options, "log_min_messages", "warning");

	/* It would look for the keys in the stand-in, and run ssl_passphrase_command. */
	AddOption(&options, "ssl", "off");
	*postgres = StartProgram("postgres", words, &options, NULL);
	return FinishProgram(postgres);
}

static void
copy_to_stand_in(const Directory *directory, const char *name)
{
	char data[PG_CONTROL_FILE_SIZE];
	NvwalError err;
	ssize_t length = NvwalReadFile(PathIn(directory->path, name), data, sizeof(data), 0, &err);

	if (length < 0)
		Fail(&err);
	PutFile(PathIn(ScratchPath(STAND_IN), name), data, length);
}

bool
CheckControlFile(const Directory *directory)
{
	char *failure;
	char *advice;
	Program postgres;
	int attempt = 0;

	PutFolder(ScratchPath(STAND_IN));
	PutFolder(ScratchPath(STAND_IN "/global"));
	copy_to_stand_in(directory, "PG_VERSION");

	/* A running server may be writing the file as we read it. */
	do
	{
		NvwalConfig options = {0};

		AddOption(&options, "config_file", DEVNULL);
		AddOption(&options, "min_wal_size", "2GB"); /* two of the largest segments */
		AddOption(&options, "max_wal_size", "2GB");
		copy_to_stand_in(directory, XLOG_CONTROL_FILE);
		failure = rehearse_start(options, &postgres);
	} while (failure != NULL && ++attempt < JUDGE_ATTEMPTS);

	/* The server's hint is to run initdb, which nobody should do to a cluster in use. */
	if (failure != NULL && (advice = strstr(failure, "  It looks like you need")) != NULL)
		*advice = '\0';
	if (failure != NULL)
		Finding("control_file", FINDING_PROBLEM,
				"Move the data with pg_dumpall, or by logical replication.", "%s", failure);
	else
		Finding("control_file", FINDING_OK, NULL, "this server can read the cluster's files");
	return failure == NULL;
}

/* Where a setting gets its value, for a message */
static char *
place_of(const Directory *directory, const char *name)
{
	const NvwalSetting *setting = NvwalFindSetting(&directory->config, name);

	if (setting == NULL || NvwalFindSetting(&directory->options, name) != NULL)
		return "the server's command line";
	return psprintf("\"%s\", line %d", setting->file, setting->line);
}

/* Of a bad value, the server gives the setting's name but not its place. */
static void
report_setting(const Directory *directory, const char *complaint)
{
	const char *remedy = "Correct or remove it, and run this again.  If this build lacks the "
						 "feature, use nvwal's package, which has all of Debian's.";
	const char *quoted = strstr(complaint, "parameter \"");
	char *name = pg_strdup(quoted != NULL ? quoted + strlen("parameter \"") : "");

	name[strcspn(name, "\"")] = '\0';
	if (strstr(complaint, " in file \"") == NULL && ConfiguredValue(directory, name)[0] != '\0')
		Finding("settings", FINDING_PROBLEM, remedy, "%s: %s", place_of(directory, name),
				complaint);
	else
		Finding("settings", FINDING_PROBLEM, remedy, "%s", complaint);
}

void
CheckSettings(const Directory *directory)
{
	NvwalConfig options = {0};
	StringInfoData include;
	Program postgres;
	const char *failure;
	char *automatic = PathIn(directory->path, AUTO_CONF);

	initStringInfo(&include);
	if (PathExists(automatic))
		NvwalAddSetting(&include, "include", automatic);
	PutFile(ScratchPath(STAND_IN "/" AUTO_CONF), include.data, include.len);
	for (int i = 0; i < directory->options.count; i++)
	{
		if (strcmp(directory->options.settings[i].name, "-D") != 0)
			NvwalAddToConfig(&options, &directory->options.settings[i]);
	}
	AddOption(&options, "config_file", directory->config_file);

	if ((failure = rehearse_start(options, &postgres)) == NULL)
	{
		Finding("settings", FINDING_OK, NULL, "this server accepts \"%s\"", directory->config_file);
		return;
	}
	for (SimpleStringListCell *cell = postgres.complaints.head; cell != NULL; cell = cell->next)
	{
		if (!pg_str_endswith(cell->val, "contains errors") &&
			strstr(cell->val, "skipping missing") != cell->val)
			report_setting(directory, cell->val);
	}
	if (!HasFinding("settings"))
		report_setting(directory,
					   directory->config_complete ? failure : directory->config_error.message);
}

/* Unless it is set, the file lies in the server's -D, which need not hold its data. */
static char *
login_file(const Directory *directory, const char *setting, const char *name)
{
	const char *path = ConfiguredValue(directory, setting);
	char *folder = pg_strdup(NvwalConfigValue(&directory->options, "-D"));

	if (path[0] != '\0')
		return make_absolute_path(path);
	if (is_absolute_path(folder))
		return PathIn(folder, name);
	if (NvwalFindSetting(&directory->options, "config_file") != NULL)
		return PathIn(directory->path, name);
	folder = pg_strdup(directory->config_file);
	get_parent_directory(folder);
	return PathIn(folder, name);
}

/* A line can be refused without an error in the view; it then has no "column" either. */
static char *
refused_lines(const char *view, const char *column)
{
	return Probe(
		psprintf("SELECT string_agg(format('\"%%s\", line %%s: %%s', file_name, line_number,"
				 "  coalesce(error, 'it is not valid')), E'\\n')"
				 " FROM %s WHERE error IS NOT NULL OR %s IS NULL",
				 view, column));
}

static void
report_lines(const char *name, const char *path, char *lines)
{
	if (lines == NULL)
		Finding(name, FINDING_OK, NULL, "this server accepts \"%s\"", path);
	while (lines != NULL)
		Finding(name, FINDING_PROBLEM, LOGIN_REMEDY, "%s", strsep(&lines, "\n"));
}

static void
pass_on(const Directory *directory, const char *name)
{
	const char *value = ConfiguredValue(directory, name);

	/* A bad value has been reported, and must not fail the other probes. */
	if (value[0] != '\0' && ProbeSetting(name, value) == NULL)
		SetInScratch(name, value);
}

void
CheckLogins(const Directory *directory)
{
	const char *hba = login_file(directory, "hba_file", "pg_hba.conf");
	const char *ident = login_file(directory, "ident_file", "pg_ident.conf");
	char *lines;

	SetInScratch("hba_file", hba);
	SetInScratch("ident_file", ident);
	pass_on(directory, "oauth_validator_libraries");

	/* With SSL off, the view has an error for "hostssl", though any server takes that. */
	SetInScratch("ssl", "on");
	if ((lines = refused_lines("pg_hba_file_rules", "type")) == NULL)
		lines = Probe("SELECT format('\"%s\" has no entries', current_setting('hba_file'))"
					  " WHERE NOT EXISTS (TABLE pg_hba_file_rules)");
	report_lines("pg_hba", hba, lines);

	/* A server starts without this file. */
	if (PathExists(ident))
		report_lines("pg_ident", ident, refused_lines("pg_ident_file_mappings", "map_name"));
}

/* Report each library in the list that does not load.  Returns a list of the others. */
char *
CheckLibraryList(const char *setting, const char *list, const char *place)
{
	bool is_preload = pg_str_endswith(setting, "_preload_libraries");
	const char *loader = is_preload ? setting : "session_preload_libraries";
	char *rest = pg_strdup(list);
	char *loaded = "";

	if (list[0] == '\0' || ProbeSetting(loader, list) == NULL)
		return rest;

	/* The server stops at the first that fails, and a library may need those before it. */
	while (rest != NULL)
	{
		char *longer = psprintf("%s%s%s", loaded, loaded[0] != '\0' ? "," : "", strsep(&rest, ","));
		const char *failure = ProbeSetting(loader, longer);

		if (failure == NULL)
			loaded = longer;
		else
			Finding("preload", FINDING_PROBLEM, INSTALL_REMEDY "  Or take it out of the setting.",
					"%s (%s): %s", setting, place, failure);
	}
	return loaded;
}

static char *
check_configured_libraries(const Directory *directory, const char *setting)
{
	return CheckLibraryList(setting, ConfiguredValue(directory, setting),
							place_of(directory, setting));
}

void
CheckPreloads(const Directory *directory)
{
	/*
	 * Where libraries are found, and what some of them insist on.  Their own
	 * settings are kept from them, since those may name the cluster's files.
	 */
	static const char *const passed_on[] = {"dynamic_library_path", "output_plugin_libraries",
											"max_prepared_transactions", "track_commit_timestamp"};

	for (size_t i = 0; i < lengthof(passed_on); i++)
		pass_on(directory, passed_on[i]);
	SetInScratch("shared_preload_libraries",
				 check_configured_libraries(directory, "shared_preload_libraries"));
	check_configured_libraries(directory, "session_preload_libraries");
	check_configured_libraries(directory, "local_preload_libraries");
	check_configured_libraries(directory, "oauth_validator_libraries");

	check_configured_libraries(directory, "archive_library");
	if (!HasFinding("preload"))
		Finding("preload", FINDING_OK, NULL, "every library that the files name loads");
}
