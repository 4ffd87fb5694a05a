/*
 * settings.c
 *	  nvwal's settings, and the checks on their values.
 */
#include "postgres.h"

#include "core/server/settings.h"

char *nvwal_path;
int nvwal_size = NVWAL_DEFAULT_SIZE_MB;
int nvwal_insert_mode = NVWAL_INSERT_STAGED;
bool nvwal_emulate = false;
bool nvwal_memory = false;
int nvwal_drain_interval = NVWAL_DEFAULT_DRAIN_INTERVAL;
int nvwal_poll_limit = NVWAL_DEFAULT_POLL_LIMIT;
int nvwal_transport = NVWAL_TRANSPORT_TCP;
bool nvwal_rdma_direct_write = false;
int nvwal_rdma_library = NVWAL_LIBRARY_AUTO;
int nvwal_rdma_traffic_class = 0;
char *nvwal_rdma_listen;
char *nvwal_rdma_ports;
char *nvwal_status;
char *nvwal_version;

const struct config_enum_entry nvwal_insert_mode_options[] = {
	{"direct", NVWAL_INSERT_DIRECT, false},
	{"staged", NVWAL_INSERT_STAGED, false},
	{NULL, 0, false},
};

const struct config_enum_entry nvwal_transport_options[] = {
	{"tcp", NVWAL_TRANSPORT_TCP, false},
	{"rdma", NVWAL_TRANSPORT_RDMA, false},
	{"prefer_rdma", NVWAL_TRANSPORT_PREFER_RDMA, false},
	{NULL, 0, false},
};

const struct config_enum_entry nvwal_rdma_library_options[] = {
	{"auto", NVWAL_LIBRARY_AUTO, false},
	{"librpma", NVWAL_LIBRARY_RPMA, false},
	{"verbs", NVWAL_LIBRARY_VERBS, false},
	{NULL, 0, false},
};

bool
check_nvwal_path(char **newval, void **extra, GucSource source)
{
	if (strlen(*newval) < MAXPGPATH)
		return true;
	GUC_check_errdetail("The path must be shorter than %d bytes.", MAXPGPATH);
	return false;
}

bool
check_nvwal_misspelt(char **newval, void **extra, GucSource source)
{
	if (source == PGC_S_DEFAULT)
		return true;
	GUC_check_errdetail("nvwal's settings have an underscore in place of the dot.");
	GUC_check_errhint("Write \"nvwal_\" for \"nvwal.\", as in \"nvwal_path\".");
	return false;
}

static bool
parse_port(const char **text, int *port)
{
	char *end;
	long value = strtol(*text, &end, 10);

	*text = end + strspn(end, " \t");
	*port = (int) value;
	return value >= 1 && value <= PG_UINT16_MAX;
}

/* Parse "PORT" or "FIRST-LAST". */
bool
NvwalParsePorts(const char *text, int *first, int *last)
{
	if (!parse_port(&text, first))
		return false;
	*last = *first;
	if (*text == '-')
	{
		text++;
		if (!parse_port(&text, last))
			return false;
	}
	return *text == '\0' && *first <= *last;
}

bool
check_nvwal_rdma_ports(char **newval, void **extra, GucSource source)
{
	int first;
	int last;

	if (NvwalParsePorts(*newval, &first, &last))
		return true;
	GUC_check_errdetail("The value must be a port, or a range such as \"7471-7486\".");
	return false;
}
