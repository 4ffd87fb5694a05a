/*
 * power.c
 *	  Switching the simulated power on, and having it fail at a chosen step.
 */
#include "c.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tap-tests/powercut/preload/preload.h"

/* Nvwal::Test::PowerCut knows this layout. */
typedef struct Power
{
	uint64 steps;
	uint64 fails_at; /* 0 for never */
	uint64 failed;
} Power;

static char state_directory[MAXPGPATH];
static volatile Power *power;
static int lock_fd;

/* "path" has room for MAXPGPATH bytes. */
char *
StatePath(char *path, const char *directory, const char *name)
{
	snprintf(path, MAXPGPATH, "%s/%s/%s", state_directory, directory, name);
	return path;
}

/* Map the whole of a file.  Returns NULL if it is missing or empty. */
void *
MapFile(const char *path, size_t *length)
{
	int fd = open(path, O_RDWR);
	void *base = NULL;

	Require(fd >= 0 || errno == ENOENT, path);
	*length = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
	if (*length > 0)
		base = mmap(NULL, *length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	Require(base != MAP_FAILED, path);
	if (fd >= 0)
		close(fd);
	return base;
}

/*
 * Once the power has failed, nothing more becomes durable.  Processes that need
 * no such step run on until the test kills them, as if they had been quicker.
 */
void
PersistenceStep(void)
{
	uint64 step = __atomic_add_fetch(&power->steps, 1, __ATOMIC_SEQ_CST);

	if (power->fails_at != 0 && step >= power->fails_at)
		power->failed = true;
	while (power->failed)
		pause();
}

/* The test takes this lock too, so that it kills nobody half way through a note. */
void
LockState(void)
{
	while (lockf(lock_fd, F_LOCK, 0) != 0)
		Require(errno == EINTR, "lock");
}

void
UnlockState(void)
{
	Require(lockf(lock_fd, F_ULOCK, 0) == 0, "unlock");
}

static void __attribute__((constructor)) power_on(void)
{
	const char *state = getenv("POWERCUT_STATE");
	const char *seed = getenv("POWERCUT_SEED");
	const char *data_directory = getenv("PGDATA");
	char path[MAXPGPATH];
	size_t length;

	Require(state != NULL && data_directory != NULL, "POWERCUT_STATE and PGDATA must be set");
	strlcpy(state_directory, state, sizeof(state_directory));
	power = MapFile(StatePath(path, ".", "power"), &length);
	lock_fd = open(path, O_RDWR | O_CLOEXEC);
	Require(length == sizeof(Power) && lock_fd >= 0, path);

	if (seed != NULL)
	{
		Luck luck = LuckFromSeed(strtoull(seed, NULL, 10));

		CutRing(&luck);
		CutSegments(data_directory, &luck);
	}
	else
		SimulatePmem();

	/* A program that the server runs must not cut the power again. */
	unsetenv("LD_PRELOAD");
}
