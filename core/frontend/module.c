/*
 * module.c
 *	  Loading the RDMA module into a client program.
 *
 * The module calls back into its host, for the ring code and PostgreSQL's port
 * library.  tools/build/nvwal.mk makes each of our programs export what it needs.
 */
#include "postgres_fe.h"

#include <dlfcn.h>
#include <unistd.h>

#include "core/frontend/module.h"

#define MODULE_FILE "nvwal_rdma" DLSUFFIX
#define REINSTALL_HINT "Install nvwal again, and run this program from where it is installed."

#ifdef USE_ASSERT_CHECKING
/* The module is compiled as server code, whose Assert() calls this. */
pg_noreturn extern void ExceptionalCondition(const char *condition, const char *file, int line);

void
ExceptionalCondition(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: assertion \"%s\" failed\n", file, line, condition);
	abort();
}
#endif

/* An installation can be moved, so the path follows from the program's own. */
static bool
find_module(char *path, NvwalError *err)
{
	char program[MAXPGPATH];

	if (find_my_exec("/proc/self/exe", program) != 0)
		return NvwalFail(err, NVWAL_ERROR_CONNECTION,
						 "could not load the RDMA module: this program's own path is unknown");
	get_pkglib_path(program, path);
	join_path_components(path, path, MODULE_FILE);
	if (access(path, R_OK) == 0)
		return true;
	NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not load the RDMA module \"%s\": %m", path);
	return NvwalHint(err, REINSTALL_HINT);
}

/* The address of one of the tables in rdma/api.h, or NULL.  The module stays loaded. */
const void *
NvwalLoadRdmaModule(const char *symbol, NvwalError *err)
{
	char path[MAXPGPATH];
	void *module;
	const void *address;

	if (!find_module(path, err))
		return NULL;
	module = dlopen(path, RTLD_NOW);
	address = module != NULL ? dlsym(module, symbol) : NULL;
	if (address != NULL)
		return address;

	NvwalFail(err, NVWAL_ERROR_CONNECTION, "could not load the RDMA module: %s", dlerror());
	if (module == NULL)
		NvwalHint(err, "Install librpma, libibverbs and the provider for the RDMA device.");
	else
		NvwalHint(err, REINSTALL_HINT);
	return NULL;
}
