/*
 * libraries.c
 *	  The shared libpmem and libpmem2, which a server holds only while it claims its ring.
 *
 * They bring six more libraries with them, to ask the platform about devices.
 * Each new backend would copy the mappings of all eight, and run their
 * destructors.  So the server is linked with the static libpmem, for flushing and
 * copying alone, and what has to know a device is looked up here.
 */
#include "postgres.h"

#include <dlfcn.h>

#include "core/ring/libraries.h"

static const char *const files[] = {"libpmem.so.1", "libpmem2.so.1"};
static void *handles[lengthof(files)];

/*
 * Looking through this finds a preloaded function first, as the dynamic linker
 * would.  So does RTLD_DEFAULT, but what that finds can never be unloaded.
 */
static void *program = NULL;

static void *
load(const char *file)
{
	void *handle = dlopen(file, RTLD_NOW | RTLD_GLOBAL);

	if (handle == NULL)
		ereport(FATAL, errcode(ERRCODE_UNDEFINED_FILE),
				errmsg("could not load library \"%s\": %s", file, dlerror()),
				errhint("A ring needs the packages libpmem1 and libpmem2."));
	return handle;
}

/* Exits if there is none: a check that could not be made must not pass. */
void *
NvwalLibraryFunction(const char *name)
{
	int save_errno = errno;
	void *function;

	if (!NvwalLibrariesLoaded())
	{
		for (size_t i = 0; i < lengthof(files); i++)
			handles[i] = load(files[i]);
		program = dlopen(NULL, RTLD_LAZY);
	}
	function = dlsym(program, name);
	if (function == NULL)
		ereport(FATAL, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("could not find function \"%s\" in libpmem or libpmem2", name));
	errno = save_errno;
	return function;
}

bool
NvwalLibrariesLoaded(void)
{
	return program != NULL;
}

/* What they have mapped stays mapped. */
void
NvwalUnloadLibraries(void)
{
	if (!NvwalLibrariesLoaded())
		return;
	for (size_t i = 0; i < lengthof(files); i++)
		dlclose(handles[i]);
	dlclose(program);
	program = NULL;
}
