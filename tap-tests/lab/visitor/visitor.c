/*
 * visitor.c
 *	  Makes RDMA connections that a sender must drop, and one that it must not.
 *
 * Usage: visitor CONNINFO STEP...
 *
 * It asks for RDMA as a standby does, so it knows the secret, and can make what
 * an eavesdropper could only copy.  Each step prints its name and its outcome.
 */
#include "postgres_fe.h"

#include <sys/wait.h>
#include <unistd.h>

#include "common/logging.h"
#include "rdma/setup.h"

#define FALSE_SENDER_PORT 7470 /* outside nvwal_rdma_ports */

static NvwalReceiverHost host = {.wait = NvwalSetupSleep, .tcp_remedy = "use TCP"};
static char address[NVWAL_MAX_ADDRESS];
static NvwalRdmaOffer offer;
static NvwalRdmaOffer earlier_offer;
static NvwalGreeting copied; /* a true request for this offer */
static NvwalError err;
static char region[NVWAL_RDMA_MAX_BATCH];

static void
must(bool succeeded)
{
	if (!succeeded)
		pg_fatal("%s", err.message);
}

static NvwalLink *
open_link(NvwalLinkSide side)
{
	NvwalLink *link = NvwalLinkOpen(side, address, host.rdma, &err);

	must(link != NULL && NvwalLinkRegister(link, region, sizeof(region), NVWAL_FLUSH_NONE, &err));
	return link;
}

/* Wait for a message, or for the connection's end.  Returns whether one came. */
static bool
gets_message(NvwalLink *link, NvwalMessageType type)
{
	NvwalMessage message;
	NvwalPoll result;

	while ((result = NvwalLinkPollOrArm(link, type, &message, &err)) == NVWAL_POLL_NOTHING)
		NvwalSetupSleep(NvwalLinkFd(link), -1);
	return result == NVWAL_POLL_GOT;
}

/* Returns the connection if the sender accepts a request with this greeting. */
static NvwalLink *
knock(const NvwalGreeting *greeting)
{
	NvwalLink *link = open_link(NVWAL_LINK_RECEIVER);
	NvwalGreeting answer;
	NvwalMessage message;

	must(NvwalLinkRequest(link, address, offer.port, &err) &&
		 NvwalLinkConnect(link, greeting, &err));
	while (NvwalLinkPollOrArm(link, NVWAL_MESSAGE_BATCH, &message, &err) == NVWAL_POLL_NOTHING)
	{
		if (NvwalLinkEstablished(link, &answer))
			return link;
		NvwalSetupSleep(NvwalLinkFd(link), -1);
	}
	NvwalLinkClose(link);
	return NULL;
}

/* Go through the whole handshake.  A connection that is made stays open. */
static const char *
connect_with(const uint8 *secret, int port)
{
	NvwalLink *link = open_link(NVWAL_LINK_RECEIVER);
	NvwalRdmaOffer claimed = {.port = port};

	memcpy(claimed.secret, secret, sizeof(claimed.secret));
	if (NvwalHandshakeConnect(link, address, &claimed, NvwalSetupSleep, &err))
		return "connected";
	NvwalLinkClose(link);
	return "rejected";
}

/* The outcome is the secret, so that the test can look for it in the log. */
static const char *
step_offer(void)
{
	static char text[2 * NVWAL_RDMA_SECRET_SIZE + 1];
	NvwalHandshake handshake = {.receiver_nonce = "a copied nonce"};

	earlier_offer = offer;
	must(NvwalRequestOffer(&host, address, &offer, &err));
	memcpy(handshake.secret, offer.secret, sizeof(offer.secret));
	memcpy(copied.nonce, handshake.receiver_nonce, NVWAL_NONCE_SIZE);
	must(NvwalProve(&handshake, NVWAL_PROOF_REQUEST, copied.proof, &err));

	for (size_t i = 0; i < sizeof(offer.secret); i++)
		snprintf(text + 2 * i, 3, "%02x", offer.secret[i]);
	return text;
}

static const char *
step_accept(void)
{
	must(NvwalRequestAccept(host.conn, NVWAL_RDMA_STANDBY_PERSISTS, &err));
	return "sent";
}

static const char *
step_result(void)
{
	return NvwalAwaitAccept(&host, &err) ? "accepted" : err.message;
}

static const char *
step_standby(void)
{
	return connect_with(offer.secret, offer.port);
}

static const char *
step_earlier_secret(void)
{
	return connect_with(earlier_offer.secret, offer.port);
}

static const char *
step_no_secret(void)
{
	return knock(&(NvwalGreeting){0}) == NULL ? "rejected" : "connected";
}

static const char *
step_silent_copy(void)
{
	NvwalLink *link = knock(&copied);

	if (link == NULL)
		return "rejected";
	return gets_message(link, NVWAL_MESSAGE_BATCH) ? "served" : "dropped";
}

/* A copy that is still connected, and silent, during the next step */
static const char *
step_lingering_copy(void)
{
	return knock(&copied) == NULL ? "rejected" : "connected";
}

/* A copy that goes on to offer its own memory, without a proof for it */
static const char *
step_copy_with_key(void)
{
	NvwalLink *link = knock(&copied);
	NvwalMessage message = {.type = NVWAL_MESSAGE_KEY};

	if (link == NULL)
		return "rejected";
	memcpy(message.key.proof, copied.proof, NVWAL_PROOF_SIZE);
	must(NvwalLinkLocalKey(link, &message.key.memory, &err) && NvwalLinkSend(link, &message, &err));
	return gets_message(link, NVWAL_MESSAGE_BATCH) ? "served" : "dropped";
}

/* Start a stream, and report on it by the wrong way. */
static const char *
step_status_over_tcp(void)
{
	const char status[1 + 4 * sizeof(uint64) + 1] = "r";
	char *start =
		psprintf("START_REPLICATION %s", PQgetvalue(PQexec(host.conn, "IDENTIFY_SYSTEM"), 0, 2));
	char *data;

	if (PQresultStatus(PQexec(host.conn, start)) != PGRES_COPY_BOTH ||
		PQputCopyData(host.conn, status, sizeof(status)) != 1 || PQflush(host.conn) != 0)
		return PQerrorMessage(host.conn);
	while (PQgetCopyData(host.conn, &data, false) > 0)
		PQfreemem(data);
	return PQresultErrorField(PQgetResult(host.conn), PG_DIAG_MESSAGE_PRIMARY);
}

/* Accept a request, and answer it with its own proof. */
static void
play_false_sender(int port, int ready)
{
	NvwalLink *link = open_link(NVWAL_LINK_SENDER);
	NvwalGreeting greeting;

	must(NvwalLinkListen(link, address, port, &err));
	close(ready);
	while (NvwalLinkNextRequest(link, &greeting, &err) != NVWAL_POLL_GOT)
		NvwalSetupSleep(NvwalLinkFd(link), -1);
	must(NvwalLinkConnect(link, &greeting, &err));
	pause();
	exit(1);
}

/* The standby's side against a sender without the secret.  This forks, so no link may be open. */
static const char *
step_false_sender(void)
{
	int port = FALSE_SENDER_PORT;
	int ready[2];
	char byte;
	pid_t child;
	const char *outcome;

	fflush(stdout);
	if (pipe(ready) != 0 || (child = fork()) < 0)
		pg_fatal("could not fork: %m");
	if (child == 0)
		play_false_sender(port, ready[1]);
	close(ready[1]);
	if (read(ready[0], &byte, 1) != 0)
		pg_fatal("could not wait for the false sender: %m");

	outcome = strcmp(connect_with(offer.secret, port), "connected") == 0 ? "gave key" : err.message;
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	return outcome;
}

static const char *
run_step(const char *name)
{
	static const struct
	{
		const char *name;
		const char *(*run)(void);
	} steps[] = {
		{"offer", step_offer},
		{"accept", step_accept},
		{"result", step_result},
		{"standby", step_standby},
		{"earlier_secret", step_earlier_secret},
		{"no_secret", step_no_secret},
		{"silent_copy", step_silent_copy},
		{"lingering_copy", step_lingering_copy},
		{"copy_with_key", step_copy_with_key},
		{"status_over_tcp", step_status_over_tcp},
		{"false_sender", step_false_sender},
	};

	for (size_t i = 0; i < lengthof(steps); i++)
	{
		if (strcmp(name, steps[i].name) == 0)
			return steps[i].run();
	}
	pg_fatal("there is no step \"%s\"", name);
}

int
main(int argc, char **argv)
{
	pg_logging_init(argv[0]);
	if (argc < 3)
		pg_fatal("usage: visitor CONNINFO STEP...");
	host.conn = PQconnectdb(argv[1]);
	if (PQstatus(host.conn) != CONNECTION_OK)
		pg_fatal("%s", PQerrorMessage(host.conn));
	for (int i = 2; i < argc; i++)
		printf("%s: %s\n", argv[i], run_step(argv[i]));
	PQfinish(host.conn);
	return 0;
}
