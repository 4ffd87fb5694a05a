/*
 * settings.h
 *	  nvwal's settings, and their rows in the tables of guc_tables.c.
 */
#ifndef NVWAL_SETTINGS_H
#define NVWAL_SETTINGS_H

#include "core/ring/version.h"
#include "core/ring/window.h"
#include "core/transport/pace.h"
#include "core/transport/transport.h"
#include "utils/guc.h"

typedef enum NvwalInsertMode
{
	NVWAL_INSERT_DIRECT,
	NVWAL_INSERT_STAGED,
} NvwalInsertMode;

extern PGDLLIMPORT char *nvwal_path;
extern PGDLLIMPORT int nvwal_size;
extern PGDLLIMPORT int nvwal_insert_mode;
extern PGDLLIMPORT bool nvwal_emulate;
extern PGDLLIMPORT bool nvwal_memory;
extern PGDLLIMPORT int nvwal_drain_interval;
extern PGDLLIMPORT int nvwal_poll_limit;
extern PGDLLIMPORT int nvwal_transport;
extern PGDLLIMPORT bool nvwal_rdma_direct_write;
extern PGDLLIMPORT int nvwal_rdma_library;
extern PGDLLIMPORT int nvwal_rdma_traffic_class;
extern PGDLLIMPORT char *nvwal_rdma_listen;
extern PGDLLIMPORT char *nvwal_rdma_ports;
extern PGDLLIMPORT char *nvwal_status;
extern PGDLLIMPORT char *nvwal_version;

extern const struct config_enum_entry nvwal_insert_mode_options[];
extern const struct config_enum_entry nvwal_transport_options[];
extern const struct config_enum_entry nvwal_rdma_library_options[];

static inline NvwalRdmaOptions
NvwalRdmaSettings(void)
{
	return (NvwalRdmaOptions){nvwal_rdma_library, nvwal_rdma_traffic_class};
}

extern bool check_nvwal_path(char **newval, void **extra, GucSource source);
extern bool check_nvwal_misspelt(char **newval, void **extra, GucSource source);
extern bool check_nvwal_rdma_ports(char **newval, void **extra, GucSource source);
extern const char *show_nvwal_status(void);
extern bool NvwalParsePorts(const char *text, int *first, int *last);

/* clang-format off */
#define NVWAL_BOOL_SETTINGS \
	{ \
		{"nvwal_emulate", PGC_POSTMASTER, WAL_SETTINGS, \
			gettext_noop("Treats the ring's medium as persistent memory even if it is not."), \
			gettext_noop("For trials only: a power cut then loses commits.")}, \
		&nvwal_emulate, false \
	}, \
	{ \
		{"nvwal_memory", PGC_POSTMASTER, WAL_SETTINGS, \
			gettext_noop("Keeps the ring in ordinary memory, where only commits at remote_write rely on it."), \
			gettext_noop("If a server and its synchronous standbys lose power at once, the last such commits are lost.")}, \
		&nvwal_memory, false \
	}, \
	{ \
		{"nvwal_rdma_direct_write", PGC_POSTMASTER, REPLICATION_STANDBY, \
			gettext_noop("Lets the sending server count WAL as durable here once it has flushed it over RDMA."), \
			gettext_noop("Safe only where such a flush reaches persistent memory, past the CPU's caches, or with nvwal_memory.")}, \
		&nvwal_rdma_direct_write, false \
	}

#define NVWAL_INT_SETTINGS \
	{ \
		{"nvwal_size", PGC_POSTMASTER, WAL_SETTINGS, \
			gettext_noop("Sets how much WAL the ring holds."), NULL, GUC_UNIT_MB}, \
		&nvwal_size, NVWAL_DEFAULT_SIZE_MB, NVWAL_MIN_SIZE_MB, NVWAL_MAX_SIZE_MB \
	}, \
	{ \
		{"nvwal_drain_interval", PGC_SIGHUP, WAL_SETTINGS, \
			gettext_noop("Sets how long a memory ring may keep acknowledged WAL from the disk."), \
			gettext_noop("If the drain takes longer, commits wait for it."), GUC_UNIT_MS}, \
		&nvwal_drain_interval, NVWAL_DEFAULT_DRAIN_INTERVAL, 1, NVWAL_MAX_DRAIN_INTERVAL \
	}, \
	{ \
		{"nvwal_poll_limit", PGC_SIGHUP, WAL_SETTINGS, \
			gettext_noop("Sets for how many microseconds replication may poll before it sleeps."), \
			gettext_noop("0 turns off polling, and the batching of WAL that no commit waits for.")}, \
		&nvwal_poll_limit, NVWAL_DEFAULT_POLL_LIMIT, 0, NVWAL_MAX_POLL_LIMIT \
	}, \
	{ \
		{"nvwal_rdma_traffic_class", PGC_SIGHUP, REPLICATION_STANDBY, \
			gettext_noop("Sets the traffic class of new RDMA connections."), \
			gettext_noop("0 leaves it to the adapter.")}, \
		&nvwal_rdma_traffic_class, 0, 0, PG_UINT8_MAX \
	}

/* PostgreSQL would accept "nvwal.name" in silence, as a setting of some extension. */
#define NVWAL_MISSPELT(name) \
	{ \
		{"nvwal." name, PGC_USERSET, CUSTOM_OPTIONS, "Is a misspelling of nvwal_" name ".", \
			NULL, GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE}, \
		&(char *){NULL}, "see nvwal_" name, check_nvwal_misspelt \
	}

#define NVWAL_STRING_SETTINGS \
	NVWAL_MISSPELT("drain_interval"), \
	NVWAL_MISSPELT("emulate"), \
	NVWAL_MISSPELT("insert_mode"), \
	NVWAL_MISSPELT("memory"), \
	NVWAL_MISSPELT("path"), \
	NVWAL_MISSPELT("poll_limit"), \
	NVWAL_MISSPELT("rdma_direct_write"), \
	NVWAL_MISSPELT("rdma_library"), \
	NVWAL_MISSPELT("rdma_listen"), \
	NVWAL_MISSPELT("rdma_ports"), \
	NVWAL_MISSPELT("rdma_traffic_class"), \
	NVWAL_MISSPELT("size"), \
	NVWAL_MISSPELT("status"), \
	NVWAL_MISSPELT("transport"), \
	NVWAL_MISSPELT("version"), \
	{ \
		{"nvwal_path", PGC_POSTMASTER, WAL_SETTINGS, \
			gettext_noop("Sets the file or DAX device that holds the ring."), \
			gettext_noop("An empty string means no ring."), GUC_SUPERUSER_ONLY}, \
		&nvwal_path, "", check_nvwal_path \
	}, \
	{ \
		{"nvwal_rdma_listen", PGC_POSTMASTER, REPLICATION_SENDING, \
			gettext_noop("Sets the address at which standbys are offered RDMA."), \
			gettext_noop("An empty string means that they are not.")}, \
		&nvwal_rdma_listen, "" \
	}, \
	{ \
		{"nvwal_rdma_ports", PGC_POSTMASTER, REPLICATION_SENDING, \
			gettext_noop("Sets the range of ports for RDMA, of which each standby needs one.")}, \
		&nvwal_rdma_ports, "7471-7486", check_nvwal_rdma_ports \
	}, \
	{ \
		{"nvwal_status", PGC_INTERNAL, PRESET_OPTIONS, \
			gettext_noop("Shows the state of the ring and of the replication connections, as JSON."), \
			NULL, GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE}, \
		&nvwal_status, "", NULL, NULL, show_nvwal_status \
	}, \
	{ \
		{"nvwal_version", PGC_INTERNAL, PRESET_OPTIONS, \
			gettext_noop("Shows the release of nvwal."), NULL, GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE}, \
		&nvwal_version, NVWAL_VERSION \
	}

#define NVWAL_ENUM_SETTINGS \
	{ \
		{"nvwal_insert_mode", PGC_POSTMASTER, WAL_SETTINGS, \
			gettext_noop("Sets whether WAL is inserted into the ring, or copied there when it is flushed.")}, \
		&nvwal_insert_mode, NVWAL_INSERT_STAGED, nvwal_insert_mode_options \
	}, \
	{ \
		{"nvwal_rdma_library", PGC_SIGHUP, REPLICATION_SENDING, \
			gettext_noop("Sets the library through which new RDMA connections are made.")}, \
		&nvwal_rdma_library, NVWAL_LIBRARY_AUTO, nvwal_rdma_library_options \
	}, \
	{ \
		{"nvwal_transport", PGC_SIGHUP, REPLICATION_STANDBY, \
			gettext_noop("Sets how a standby receives WAL.")}, \
		&nvwal_transport, NVWAL_TRANSPORT_TCP, nvwal_transport_options \
	}
/* clang-format on */

#endif /* NVWAL_SETTINGS_H */
