.PHONY: check check-unit check-fuzz check-model check-tap

MODES ?= direct staged
TESTS ?= tap-tests/t/*.pl

check: check-unit check-tap check-lab-core ## Run the unit tests, the TAP tests in both insert modes, and the core of the lab's

check-unit: all ## Run the unit tests, also under AddressSanitizer and UBSan
	@$(NVWAL_MAKE) unit-tests
	@$(UNPRIVILEGED) unit sh -c 'prove --exec "" $$NVWAL_TEST_PROGRAMS/test_*'

check-fuzz: all ## Fuzz the parsers (FUZZ_RUNS=200000 inputs each, SEED=1)
	@$(NEED) clang libclang-rt-dev
	@$(NVWAL_MAKE) fuzzers
	@NVWAL_TEST_WAITS=0 $(UNPRIVILEGED) fuzz prove --exec tap-tests/run-one tap-tests/fuzz/fuzz.pl

check-model: ## Search every state of the models of RDMA and of memory rings with spin
	@$(NEED) spin gcc libc6-dev perl libipc-run-perl
	@prove --exec '' tap-tests/model/check :: $(BUILD)/results/model

check-tap: all stock ## Run the TAP tests (narrow them with TESTS=FILES and MODES=direct)
	@$(NEED) lz4 strace
	@$(NVWAL_MAKE) faults
	@$(foreach mode,$(MODES),echo "TAP tests, insert mode $(mode)" && \
		NVWAL_TEST_MODE=$(mode) $(UNPRIVILEGED) tap-$(mode) \
		prove --jobs $(JOBS) --exec tap-tests/run-one $(TESTS) &&) true
