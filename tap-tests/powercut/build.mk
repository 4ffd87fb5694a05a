# The power-cut simulators; part of tools/build/nvwal.mk.  They go beside the
# unit tests, and are never installed.

POWERCUT := tap-tests/powercut

KINDS += interposer miniature
FLAGS_interposer := -DFRONTEND $(CFLAGS_SL)
FLAGS_miniature := -DFRONTEND -include $(POWERCUT)/ring/miniature.h
SOURCES_interposer := $(call sources,$(POWERCUT)/*.c $(POWERCUT)/preload/*.c)
SOURCES_miniature := $(call sources,$(POWERCUT)/ring/*.c)

programs/powercut/preload.so: $(call objects,interposer,$(SOURCES_interposer))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -shared -o $@ $^ $(LDFLAGS) -lpgcommon_shlib -lpgport_shlib -lm

RING := $(filter-out %/persist.c %/platform.c %/holder.c,$(call sources,core/ring/*.c)) $(RDMA_ENDS)
EXPLORER := $(call objects,miniature,$(SOURCES_miniature) $(POWERCUT)/tear.c tap-tests/unit/tap.c $(FABRIC))
-include $(patsubst %.o,%.d,$(call objects,miniature,$(RING)) $(EXPLORER))

miniature/redirections: $(EXPLORER)
	nm --defined-only $^ | sed -n 's/.* T sim_\(.*\)/\1 sim_\1/p' >$@

# The ring and RDMA code, calling the simulated machine instead of the system.
define redirect
	$(CC) -r -o $@ $(filter %.o,$^)
	objcopy --redefine-syms=miniature/redirections $@
endef

miniature/ring.o: $(call objects,miniature,$(RING)) miniature/redirections
	$(redirect)

programs/powercut/explore: miniature/ring.o $(EXPLORER)
	$(link_client)

# "mutate" has put a changed copy of the file $(MUTATED) under mutant/.
# $(call mutant_objects,KIND,SOURCES): a header may affect any of them.
mutant_objects = $(foreach source,$(2), \
	$(call objects,$(if $(filter %.h $(source),$(MUTATED)),mutant/)$(1),$(source)))

define mutant_rule
mutant/$(1)/%.o: $(NVWAL_ROOT)/%.c
	@mkdir -p $$(@D)
	$$(CC) $$(CFLAGS) -w -Imutant $$(CPPFLAGS) $$(FLAGS_$(1)) -include $(POWERCUT)/mutant.h \
		-c $$(or $$(wildcard mutant/$$*.c),$$<) -o $$@
endef
$(foreach kind,miniature server,$(eval $(call mutant_rule,$(kind))))

mutant/ring.o: $(call mutant_objects,miniature,$(RING)) miniature/redirections
	$(redirect)

mutant/explore: mutant/ring.o $(EXPLORER)
	$(link_client)

# The object of PostgreSQL's that the mutant replaces, if it is one of those
MUTATED_POSTGRES := $(patsubst build/postgres/src/backend/%.c,%.o,$(filter build/%,$(MUTATED)))

programs/powercut/postgres: $(call mutant_objects,server,$(SERVER) $(filter build/%,$(MUTATED)))
	$(CC) -r -o mutant/server.o $^
	$(MAKE) -C $(top_builddir)/src/backend -f Makefile -f $(NVWAL_ROOT)/$(POWERCUT)/relink.mk \
		OUTPUT=$(abspath $@) REPLACEMENT=$(abspath mutant/server.o) \
		REPLACED="nvwal_server.o $(MUTATED_POSTGRES)" $(abspath $@)
