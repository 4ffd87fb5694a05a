# How nvwal gets into PostgreSQL's own programs.  Every makefile of the patched
# tree reads this, through src/Makefile.custom, so none of them needs a patch.

nvwal_root := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))/../..)
nvwal_client := $(top_builddir)/nvwal/libnvwal_client.a
nvwal_programs := initdb pg_basebackup pg_resetwal pg_waldump

# Not everywhere, or pg_config would report the path of the checkout.
ifneq ($(filter src/backend/% src/interfaces/libpq src/bin/pg_ctl $(addprefix src/bin/,$(nvwal_programs)),$(subdir)),)
override CPPFLAGS += -I$(nvwal_root)
endif

ifeq ($(subdir),src/backend)
LOCALOBJS += $(top_builddir)/nvwal/nvwal_server.o
# Not exported, or the shared libpmem would call these functions in place of its own.
LIBS += $(top_builddir)/nvwal/libpmem_alone.a -Wl,--exclude-libs,libpmem_alone.a
endif

ifneq ($(filter $(addprefix src/bin/,$(nvwal_programs)),$(subdir)),)
$(notdir $(subdir)): $(nvwal_client)
LDFLAGS_INTERNAL += $(nvwal_client)
LIBS += -lpmem -lpmem2
endif

# These are installed deep under lib/pgxs, and must not load the system's libpq.
ifneq ($(filter src/test/regress src/test/isolation,$(subdir)),)
override LDFLAGS_EX += -Wl,-rpath,'$$ORIGIN/../../../..'
endif
