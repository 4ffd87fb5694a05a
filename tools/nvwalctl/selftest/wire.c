/*
 * wire.c
 *	  The TCP connection between the machine under test and its twin.
 *
 * Each end sends a nonce, and proves the secret by an HMAC of both.  Nothing after that
 * is encrypted or signed, since only the pattern crosses; the secret of an RDMA offer
 * is masked.
 */
#include "postgres_fe.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "common/hmac.h"
#include "core/ring/files.h"
#include "core/transport/pace.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/selftest/selftest.h"
#include "tools/nvwalctl/steps.h"

#define MIN_SECRET 16
#define MAX_SECRET_FILE 1024
#define SECRET_HINT \
	"Make one with \"head -c 24 /dev/urandom | base64\", and copy that file to the other machine."

/* Longer than the set-up of RDMA may take */
#define SILENCE_SECONDS 15

/* The last character is the version. */
#define MAGIC "nvwal selftest1"

typedef struct Hello
{
	char magic[sizeof(MAGIC)];
	uint8 nonce[16];
} Hello;

StaticAssertDecl(PROOF_SIZE == NVWAL_RDMA_SECRET_SIZE, "a proof masks a secret");

/* Blanks around it, line ends and a byte-order mark are no part of it. */
const char *
ReadSecret(const char *path)
{
	char *text = pg_malloc0(MAX_SECRET_FILE + 2);
	NvwalError err;
	ssize_t size = NvwalReadFile(path, text, MAX_SECRET_FILE + 1, 0, &err);
	size_t length;

	if (size < 0)
		Decline(err.message, NULL, SECRET_HINT);
	if (size > MAX_SECRET_FILE || (size_t) size != strlen(text))
		Decline(psprintf("\"%s\" is not plain text of at most %d bytes", path, MAX_SECRET_FILE),
				NULL, SECRET_HINT);
	if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
		text += 3;
	text += strspn(text, " \t\r\n");
	for (length = strlen(text); length > 0 && strchr(" \t\r\n", text[length - 1]) != NULL;)
		text[--length] = '\0';
	if (length < MIN_SECRET)
		Decline(psprintf("the secret in \"%s\" has fewer than %d characters", path, MIN_SECRET),
				NULL, SECRET_HINT);
	return text;
}

static void
sign(const void *key, size_t key_length, const void *data, size_t length, uint8 *proof)
{
	pg_hmac_ctx *context = pg_hmac_create(PG_SHA256);

	if (pg_hmac_init(context, key, key_length) != 0 || pg_hmac_update(context, data, length) != 0 ||
		pg_hmac_final(context, proof, PROOF_SIZE) != 0)
		Decline("could not compute an HMAC", pg_hmac_error(context), "Check OpenSSL's settings.");
	pg_hmac_free(context);
}

static void
derive(const Wire *wire, const char *purpose, uint8 *result)
{
	sign(wire->key, sizeof(wire->key), purpose, strlen(purpose), result);
}

/* Doing it again unmasks.  A connection has one offer for each way. */
void
MaskOffer(const Wire *wire, Way way, NvwalRdmaOffer *offer)
{
	uint8 mask[PROOF_SIZE];

	derive(wire, way == WAY_DIRECT_WRITE ? "direct write" : "standby persists", mask);
	for (size_t i = 0; i < sizeof(mask); i++)
		offer->secret[i] ^= mask[i];
}

static bool
fell_silent(NvwalError *err)
{
	return NvwalFail(err, NVWAL_ERROR_CONNECTION,
					 "the other machine has been silent for %d seconds", SILENCE_SECONDS);
}

static bool
lost(ssize_t result, NvwalError *err)
{
	if (result < 0 && errno == EAGAIN)
		return fell_silent(err);
	if (result < 0)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION, "the connection has failed: %m");
	return NvwalFail(err, NVWAL_ERROR_CONNECTION, "the other machine has closed the connection");
}

bool
OutOfTurn(NvwalError *err)
{
	return NvwalFail(err, NVWAL_ERROR_CONNECTION, "the other machine has broken the protocol");
}

static bool
send_all(const Wire *wire, const void *data, size_t length, int flags, NvwalError *err)
{
	for (size_t done = 0; done < length;)
	{
		ssize_t sent =
			send(wire->fd, (const char *) data + done, length - done, MSG_NOSIGNAL | flags);

		if (sent <= 0)
			return lost(sent, err);
		done += sent;
	}
	return true;
}

bool
Put(const Wire *wire, Note note, const void *body, size_t length, NvwalError *err)
{
	return send_all(wire, &note, sizeof(note), length > 0 ? MSG_MORE : 0, err) &&
		send_all(wire, body, length, 0, err);
}

static bool
is_readable(void *fd)
{
	return NvwalIsReadable(*(int *) fd);
}

/* This polls before it sleeps, as a server does by default. */
bool
Get(const Wire *wire, void *buffer, size_t length, NvwalError *err)
{
	static NvwalPace pace;
	int fd = wire->fd;

	for (size_t done = 0; done < length;)
	{
		ssize_t got;

		NvwalPollBriefly(&pace, NVWAL_DEFAULT_POLL_LIMIT, is_readable, &fd);
		got = recv(fd, (char *) buffer + done, length - done, 0);
		if (got <= 0)
			return lost(got, err);
		done += got;
	}
	return true;
}

/* Wait likewise for an end of RDMA, or for another descriptor, which may be -1. */
bool
AwaitNews(int fd, bool (*has_news)(void *), bool (*arm)(void *), void *end, int other_fd,
		  NvwalError *err)
{
	static NvwalPace pace;
	struct pollfd wanted[] = {{.fd = fd, .events = POLLIN}, {.fd = other_fd, .events = POLLIN}};

	return NvwalPollBriefly(&pace, NVWAL_DEFAULT_POLL_LIMIT, has_news, end) || !arm(end) ||
		poll(wanted, lengthof(wanted), SILENCE_SECONDS * 1000) != 0 || fell_silent(err);
}

static void
tune(int fd)
{
	const struct timeval limit = {.tv_sec = SILENCE_SECONDS};
	const int on = 1;

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
}

/* The twin proves nothing until the other end has. */
static bool
greet(Wire *wire, bool is_twin, const char *secret, NvwalError *err)
{
	Hello hellos[2] = {{MAGIC}, {MAGIC}};
	struct sockaddr_storage address;
	socklen_t length = sizeof(address);
	uint8 ours[PROOF_SIZE];
	uint8 theirs[PROOF_SIZE];
	uint8 expected[PROOF_SIZE];

	if ((is_twin ? getsockname : getpeername)(wire->fd, (struct sockaddr *) &address, &length) !=
			0 ||
		getnameinfo((struct sockaddr *) &address, length, wire->address, sizeof(wire->address),
					NULL, 0, NI_NUMERICHOST) != 0 ||
		!pg_strong_random(hellos[is_twin].nonce, sizeof(hellos[0].nonce)))
		return lost(-1, err);
	if (!send_all(wire, &hellos[is_twin], sizeof(Hello), 0, err) ||
		!Get(wire, &hellos[!is_twin], sizeof(Hello), err))
		return false;
	if (memcmp(hellos[!is_twin].magic, MAGIC, sizeof(MAGIC)) != 0)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION,
						 "the other end is not this version of \"nvwalctl selftest\"");

	sign(secret, strlen(secret), hellos, sizeof(hellos), wire->key);
	derive(wire, is_twin ? "twin" : "tested", ours);
	derive(wire, is_twin ? "tested" : "twin", expected);
	if (!is_twin && !send_all(wire, ours, sizeof(ours), 0, err))
		return false;
	if (!Get(wire, theirs, sizeof(theirs), err) ||
		timingsafe_bcmp(theirs, expected, sizeof(theirs)) != 0)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION,
						 "the other end does not have the same secret");
	return !is_twin || send_all(wire, ours, sizeof(ours), 0, err);
}

static struct addrinfo *
look_up(const char *address, int port)
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	struct addrinfo *found;
	int error = getaddrinfo(address, psprintf("%d", port), &hints, &found);

	if (error != 0)
		Decline(psprintf("could not look up \"%s\": %s", address, gai_strerror(error)), NULL,
				"Give the twin's host name or IP address, and any port with --port.");
	return found;
}

int
ListenOn(const char *address, int port)
{
	struct addrinfo *found = look_up(address, port);
	int fd = socket(found->ai_family, SOCK_STREAM, 0);
	const int on = 1;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
		bind(fd, found->ai_addr, found->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0)
		Decline(psprintf("could not listen on port %d of \"%s\": %m", port, address), NULL,
				"Give an address of this machine, and a free port with --port.");
	freeaddrinfo(found);
	return fd;
}

/* The caller closes wire->fd, even after a failure. */
bool
AcceptWire(Wire *wire, int listener, const char *secret, NvwalError *err)
{
	wire->fd = accept(listener, NULL, NULL);
	if (wire->fd < 0)
		return lost(-1, err);
	tune(wire->fd);
	return greet(wire, true, secret, err);
}

Wire
ConnectWire(const char *address, int port, const char *secret)
{
	struct addrinfo *found = look_up(address, port);
	Wire wire = {.fd = socket(found->ai_family, SOCK_STREAM, 0)};
	NvwalError err;

	tune(wire.fd);
	if (connect(wire.fd, found->ai_addr, found->ai_addrlen) != 0)
		NvwalFail(&err, NVWAL_ERROR_CONNECTION, "%s",
				  strerror(errno == EINPROGRESS ? ETIMEDOUT : errno));
	else if (greet(&wire, false, secret, &err))
	{
		freeaddrinfo(found);
		return wire;
	}
	Decline(psprintf("could not connect to port %d of \"%s\": %s", port, address, err.message),
			NULL,
			"Run \"nvwalctl selftest --listen\" there, with a copy of the secret's file, and open "
			"that port in its firewall.");
}
