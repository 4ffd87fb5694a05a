#include "postgres_fe.h"

#include "common/logging.h"
#include "tools/nvwalctl/nvwalctl.h"

int
RunRefill(const Arguments *arguments)
{
	pg_fatal("refill is not built yet");
}
