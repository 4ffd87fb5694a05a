/*
 * commands.c
 *	  The two replication commands by which a standby asks a walsender for RDMA.
 *
 * This file is linked into the server, so that it can say what is missing where
 * the module cannot be loaded.  The stream itself is core/server/walsender.c's.
 */
#include "postgres.h"

#include "access/tupdesc.h"
#include "catalog/pg_type_d.h"
#include "core/server/connections.h"
#include "core/server/server.h"
#include "core/server/settings.h"
#include "executor/executor.h"
#include "rdma/api.h"
#include "replication/walsender.h"
#include "tcop/dest.h"
#include "utils/builtins.h"

/* Of the last offer */
static const NvwalRdmaListenerOps *listener;
static int version;

static void
send_offer(const NvwalRdmaOffer *offer)
{
	static const char *const names[] = {"version", "address", "port", "secret"};
	char secret[2 + 2 * NVWAL_RDMA_SECRET_SIZE + 1] = "\\x";
	const char *texts[] = {psprintf("%d", offer->version), nvwal_rdma_listen,
						   psprintf("%d", offer->port), secret};
	TupleDesc description = CreateTemplateTupleDesc(lengthof(names));
	Datum values[lengthof(names)];
	bool nulls[lengthof(names)] = {0};
	TupOutputState *output;

	hex_encode((const char *) offer->secret, sizeof(offer->secret), secret + 2);
	for (size_t i = 0; i < lengthof(names); i++)
	{
		TupleDescInitBuiltinEntry(description, (AttrNumber) (i + 1), names[i], TEXTOID, -1, 0);
		values[i] = CStringGetTextDatum(texts[i]);
	}
	output =
		begin_tup_output_tupdesc(CreateDestReceiver(DestRemoteSimple), description, &TTSOpsVirtual);
	do_tup_output(output, values, nulls);
	end_tup_output(output);
	explicit_bzero(secret, sizeof(secret));
}

/* "argument" is the newest protocol version that the standby speaks. */
static void
offer_rdma(const char *argument)
{
	NvwalRdmaOffer offer;
	NvwalSender *sender;
	NvwalError err;
	int first_port;
	int last_port;

	NvwalSenderStop();
	version = Min(atoi(argument), NVWAL_RDMA_VERSION);
	if (version < 1)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("%s needs a protocol version of at least 1", NVWAL_RDMA_OFFER_COMMAND));
	if (nvwal_rdma_listen[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("nvwal_rdma_listen is not set"),
				errhint("Set it, on the sending server, to that server's address on the RDMA "
						"network, and restart."));

	NvwalParsePorts(nvwal_rdma_ports, &first_port, &last_port);
	listener = NvwalLoadRdmaModule("NvwalRdmaListenerTable", &err);
	if (listener == NULL)
		NvwalThrow(&err);
	sender = listener->listen(nvwal_rdma_listen, first_port, last_port, NvwalRdmaSettings(), &offer,
							  &err);
	if (sender == NULL)
		NvwalThrow(&err);
	NvwalSenderOffer(listener->sender_ops, sender);
	offer.version = version;
	send_offer(&offer);
	explicit_bzero(&offer, sizeof(offer));
}

static NvwalRdmaMethod
parse_method(const char *options)
{
	for (size_t method = 0; method < lengthof(NvwalRdmaMethods); method++)
	{
		if (strcmp(options, NvwalRdmaMethods[method].options) == 0 &&
			version >= NvwalRdmaMethods[method].since_version)
			return (NvwalRdmaMethod) method;
	}
	ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("%s has no option \"%s\" in version %d of the protocol",
				   NVWAL_RDMA_ACCEPT_COMMAND, options + 1, version));
}

static void
accept_rdma(const char *argument)
{
	NvwalSender *sender = NvwalSenderOffered(NVWAL_TRANSPORT_RDMA);
	NvwalError err;
	int dropped;

	if (sender == NULL)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("%s must follow %s", NVWAL_RDMA_ACCEPT_COMMAND, NVWAL_RDMA_OFFER_COMMAND));

	if (!listener->accept(sender, parse_method(argument), NvwalSetupSleep, &dropped, &err))
		NvwalThrow(&err);
	if (dropped > 0)
		ereport(LOG,
				errmsg_plural("dropped %d RDMA connection that did not prove the secret",
							  "dropped %d RDMA connections that did not prove the secret", dropped,
							  dropped));
	NvwalSenderAccepted();
}

static bool
run_if(const char *command, const char *name, void (*run)(const char *argument))
{
	size_t length = strlen(name);

	if (strncmp(command, name, length) != 0 || (command[length] != '\0' && command[length] != ' '))
		return false;
	ereport(log_replication_commands ? LOG : DEBUG1,
			errmsg("received replication command: %s", command));
	run(command + length);
	EndReplicationCommand(name);
	return true;
}

/* Run a replication command if it is one of ours. */
bool
NvwalRdmaCommand(const char *command)
{
	return run_if(command, NVWAL_RDMA_OFFER_COMMAND, offer_rdma) ||
		run_if(command, NVWAL_RDMA_ACCEPT_COMMAND, accept_rdma);
}
