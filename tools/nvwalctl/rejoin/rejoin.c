#include "postgres_fe.h"

#include "common/logging.h"
#include "tools/nvwalctl/nvwalctl.h"

int
RunRejoin(const Arguments *arguments)
{
	pg_fatal("rejoin is not built yet");
}
