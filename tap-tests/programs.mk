# The tests' own programs; part of tools/build/nvwal.mk.  They are built into
# programs/, which a test finds as $NVWAL_TEST_PROGRAMS.

SANITIZE := -g -fsanitize=address,undefined -fno-sanitize-recover=all
RDMA_ENDS := rdma/protocol.c rdma/receiver.c rdma/sender.c
FABRIC := tap-tests/mock/fabric.c tap-tests/mock/setup.c
UNDER_TEST := $(call sources,core/ring/*.c core/frontend/options.c tap-tests/mock/*.c) $(RDMA_ENDS)

UNIT_TESTS := $(call sources,tap-tests/unit/test_*.c)
UNIT_SUPPORT := tap-tests/unit/tap.c core/transport/pace.c $(UNDER_TEST)
FUZZERS := $(call sources,tap-tests/fuzz/*.c)

KINDS += sanitized fuzz preload
SOURCES_client += $(UNIT_TESTS) $(UNIT_SUPPORT) tap-tests/bench/round_trip.c
SOURCES_sanitized := $(UNIT_TESTS) $(UNIT_SUPPORT)
SOURCES_fuzz := $(FUZZERS) $(UNDER_TEST)
SOURCES_preload := tap-tests/faults/faults.c
FLAGS_sanitized := -DFRONTEND $(SANITIZE)
FLAGS_fuzz := -DFRONTEND $(SANITIZE)
FLAGS_preload := $(CFLAGS_SL)

# libFuzzer comes with clang, which does not know all of gcc's flags.
fuzz/%.o programs/fuzz_%: private CC := clang
fuzz/%.o programs/fuzz_%: private CFLAGS := -O1 -fno-strict-aliasing -fwrapv -Wno-ignored-attributes \
	-fsanitize=fuzzer

program_names = $(patsubst %.c,programs/%,$(notdir $(1)))

.PHONY: unit-tests fuzzers faults round-trip
unit-tests: $(foreach test,$(call program_names,$(UNIT_TESTS)),$(test) $(test).sanitized)
fuzzers: $(call program_names,$(FUZZERS))
faults: programs/faults.so
round-trip: programs/round_trip

programs/test_%.sanitized: sanitized/tap-tests/unit/test_%.o $(call objects,sanitized,$(UNIT_SUPPORT))
	$(link_client) $(SANITIZE)

programs/test_%: client/tap-tests/unit/test_%.o $(call objects,client,$(UNIT_SUPPORT))
	$(link_client)

programs/fuzz_%: fuzz/tap-tests/fuzz/fuzz_%.o $(call objects,fuzz,$(UNDER_TEST))
	$(link_client) $(SANITIZE)

programs/round_trip: client/tap-tests/bench/round_trip.o
	mkdir -p $(@D) && $(CC) $(CFLAGS) -o $@ $^

programs/faults.so: $(call objects,preload,$(SOURCES_preload))
	mkdir -p $(@D) && $(CC) -shared -o $@ $^
