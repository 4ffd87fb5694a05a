# nvwal's own objects, programs and module.  This runs in the directory "nvwal"
# of PostgreSQL's build tree, and so gets PostgreSQL's compiler flags.

subdir = nvwal
top_builddir = ..
NO_GENERATED_HEADERS = yes
include $(top_builddir)/src/Makefile.global

override CPPFLAGS += -I$(NVWAL_ROOT) -I$(libpq_srcdir) -I$(top_srcdir)/src/bin/pg_basebackup

# $(call sources,PATTERNS): our files, by their path from the root
sources = $(patsubst $(NVWAL_ROOT)/%,%,$(sort $(wildcard $(addprefix $(NVWAL_ROOT)/,$(1)))))
# $(call objects,KIND,SOURCES)
objects = $(patsubst %.c,$(1)/%.o,$(2))

# Each kind of object has its own flags, and some sources are of two kinds.
KINDS := server client module
FLAGS_client := -DFRONTEND
FLAGS_module := $(CFLAGS_SL) $(CFLAGS_SL_MODULE)

SHARED := core/ring/*.c core/wal/*.c core/transport/*.c
SERVER := $(call sources,$(SHARED) core/server/*.c walrecv/*.c rdma/server/*.c)
CLIENT := $(call sources,$(SHARED) core/frontend/*.c basebackup/*.c)
MODULE := $(call sources,rdma/*.c)

# All that the module may take from the program that loads it; it does not link if
# it uses more.  What it gives in return is at the end of rdma/api.h.
MODULE_IMPORTS := NvwalFail NvwalDetail NvwalHint NvwalRingAdvance NvwalRingCollect \
	NvwalRingFlushRange ExceptionalCondition

# Program NAME is made of the sources in PROGRAM_NAME, plus the objects from
# PostgreSQL's tree in POSTGRES_NAME.
PROGRAMS := nvwalctl nvwal-basebackup nvwal-receivewal
PROGRAM_nvwalctl := $(call sources,tools/nvwalctl/*.c tools/nvwalctl/*/*.c)
POSTGRES_nvwalctl := $(top_builddir)/src/bin/pg_waldump/xlogreader.o \
	$(top_builddir)/src/bin/pg_rewind/timeline.o
PROGRAM_nvwal-basebackup := $(call sources,basebackup/nvwal-basebackup/*.c)
POSTGRES_nvwal-basebackup := client/pg_basebackup.o $(addprefix $(top_builddir)/src/bin/pg_basebackup/, \
	astreamer_inject.o receivelog.o streamutil.o walmethods.o)
PROGRAM_nvwal-receivewal := $(call sources,walrecv/nvwal-receivewal/*.c)
POSTGRES_nvwal-receivewal := $(addprefix $(top_builddir)/src/bin/pg_basebackup/, \
	receivelog.o streamutil.o walmethods.o) $(top_builddir)/src/bin/pg_waldump/xlogreader.o

SOURCES_server := $(SERVER)
SOURCES_module := $(MODULE)
SOURCES_client := $(CLIENT) $(foreach program,$(PROGRAMS),$(PROGRAM_$(program)))

include $(NVWAL_ROOT)/tap-tests/programs.mk
include $(NVWAL_ROOT)/tap-tests/powercut/build.mk
include $(NVWAL_ROOT)/tap-tests/lab/visitor/build.mk

.PHONY: libraries compile-commands

define compile_rule
$(1)/%.o: $(NVWAL_ROOT)/%.c
	@mkdir -p $$(@D)
	$$(CC) $$(CFLAGS) $$(CPPFLAGS) $$(FLAGS_$(1)) -MMD -MP -c $$< -o $$@
-include $(patsubst %.o,%.d,$(call objects,$(1),$(SOURCES_$(1))))
endef
$(foreach kind,$(KINDS),$(eval $(call compile_rule,$(kind))))

# nvwal-basebackup contains pg_basebackup, and has a main() of its own.
client/pg_basebackup.o: $(top_srcdir)/src/bin/pg_basebackup/pg_basebackup.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -Dmain=NvwalBackupMain -MMD -MP -c $< -o $@
-include client/pg_basebackup.d

libraries: nvwal_server.o libnvwal_client.a libpmem_alone.a

# The static libpmem is all one object.  The server calls no part of it that needs
# libndctl or libdaxctl; core/server/libraries.c says why it does without them.
libpmem_alone.a: $(shell $(CC) -print-file-name=libpmem.a)
	objcopy --wildcard --weaken-symbol='ndctl_*' --weaken-symbol='daxctl_*' $< $@

# One object and not an archive: the module uses parts that the server does not.
nvwal_server.o: $(call objects,server,$(SERVER)) libpmem_alone.a
	$(CC) -r -o $@ $(filter %.o,$^)

libnvwal_client.a: $(call objects,client,$(CLIENT))
	rm -f $@
	$(AR) $(AROPT) $@ $^

nvwal_rdma$(DLSUFFIX): $(call objects,module,$(MODULE))
	$(CC) $(CFLAGS) -shared -o $@ $^ $(LDFLAGS) $(LDFLAGS_SL) $(libpq) -lpgport_shlib \
		-lrdmacm -libverbs -lcrypto -lm -Wl,-z,defs $(MODULE_IMPORTS:%=-Wl,--ignore-unresolved-symbol=%)

# $(call link_client,MORE LIBRARIES)
link_client = mkdir -p $(@D) && $(CC) $(CFLAGS) -o $@ $(filter %.o %.a,$^) \
	-L$(top_builddir)/src/fe_utils -lpgfeutils $(1) $(LDFLAGS) $(LDFLAGS_EX) $(LIBS) -lpmem -lpmem2

# The server exports all that it has, but a client program only what it is told to.
$(PROGRAMS): private LDFLAGS_EX += \
	$(foreach name,$(MODULE_IMPORTS),-Wl,--undefined=$(name),--export-dynamic-symbol=$(name))

.SECONDEXPANSION:
$(PROGRAMS): $$(call objects,client,$$(PROGRAM_$$@)) $$(POSTGRES_$$@) libnvwal_client.a
	$(call link_client,$(libpq_pgport))

install: nvwal_rdma$(DLSUFFIX) $(PROGRAMS)
	$(INSTALL_SHLIB) nvwal_rdma$(DLSUFFIX) '$(DESTDIR)$(pkglibdir)'
	$(foreach program,$(PROGRAMS),$(INSTALL_PROGRAM) $(program) '$(DESTDIR)$(bindir)' &&) true

# For the linters: a line for each source, with the flags of its first kind.
compile-commands:
	@($(foreach kind,$(KINDS),$(foreach source,$(SOURCES_$(kind)), \
		echo $(source) $(CPPFLAGS) $(FLAGS_$(kind));))) | awk '!seen[$$1]++'
