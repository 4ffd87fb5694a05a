/*
 * round_trip.c
 *	  Print the median microseconds of a bare round trip over loopback TCP.
 *
 * Two processes poll for each other's messages and do nothing else, so no
 * replicated commit can take less than this on top of a local one.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* About a small commit's WAL, and a standby's reply */
#define REQUEST_BYTES 150
#define REPLY_BYTES 39

/* Whichever comes first ends the measurement. */
#define MOST_TRIPS 10000
#define MOST_MICROSECONDS 200000

static char message[REQUEST_BYTES];

static void
check(bool succeeded, const char *what)
{
	if (!succeeded)
		err(1, "could not %s", what);
}

static double
microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double) now.tv_sec * 1e6 + (double) now.tv_nsec / 1e3;
}

static void
connect_ends(int ends[2])
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	struct sockaddr *name = (struct sockaddr *) &address;
	socklen_t length = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	int on = 1;

	check(listener >= 0 && bind(listener, name, length) == 0 && listen(listener, 1) == 0 &&
			  getsockname(listener, name, &length) == 0,
		  "listen");
	ends[0] = socket(AF_INET, SOCK_STREAM, 0);
	check(ends[0] >= 0 && connect(ends[0], name, length) == 0, "connect");
	ends[1] = accept(listener, NULL, NULL);
	check(ends[1] >= 0, "accept");
	for (int i = 0; i < 2; i++)
		check(setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0,
			  "set TCP_NODELAY");
	close(listener);
}

/* Left to the scheduler, the two ends would share a CPU in some runs and not in others. */
static void
keep_to_one_cpu(bool first)
{
	cpu_set_t cpus;
	int chosen = -1;

	check(sched_getaffinity(0, sizeof(cpus), &cpus) == 0, "list the CPUs");
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus) && (chosen < 0 || !first))
			chosen = cpu;
	CPU_ZERO(&cpus);
	CPU_SET(chosen, &cpus);
	check(sched_setaffinity(0, sizeof(cpus), &cpus) == 0, "choose a CPU");
}

static void
send_message(int end, ssize_t bytes)
{
	check(send(end, message, bytes, 0) == bytes, "send");
}

/* Returns false once the other end has closed.  The yield is for a machine with one CPU. */
static bool
poll_for_message(int end, ssize_t bytes)
{
	while (bytes > 0)
	{
		ssize_t got = recv(end, message, bytes, MSG_DONTWAIT);

		if (got == 0)
			return false;
		check(got > 0 || errno == EAGAIN, "receive");
		if (got > 0)
			bytes -= got;
		else
			sched_yield();
	}
	return true;
}

static int
compare(const void *left, const void *right)
{
	double difference = *(const double *) left - *(const double *) right;

	return (difference > 0) - (difference < 0);
}

static double
median_trip(int end)
{
	static double trips[MOST_TRIPS];
	double now = microseconds();
	double deadline = now + MOST_MICROSECONDS;
	int count = 0;

	while (count < MOST_TRIPS && now < deadline)
	{
		double start = now;

		send_message(end, REQUEST_BYTES);
		if (!poll_for_message(end, REPLY_BYTES))
			errx(1, "the other end has gone");
		now = microseconds();
		trips[count++] = now - start;
	}
	qsort(trips, count, sizeof(trips[0]), compare);
	return trips[count / 2];
}

int
main(void)
{
	int ends[2];
	pid_t child;

	connect_ends(ends);
	child = fork();
	check(child >= 0, "fork");
	keep_to_one_cpu(child == 0);
	close(ends[child == 0 ? 0 : 1]);

	if (child != 0)
		printf("%.3f\n", median_trip(ends[0]));
	else
		while (poll_for_message(ends[1], REQUEST_BYTES))
			send_message(ends[1], REPLY_BYTES);
	return 0;
}
