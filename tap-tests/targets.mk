.PHONY: check check-unit check-tap

MODES ?= direct staged
TESTS ?= tap-tests/t/*.pl

check: check-unit check-tap check-lab ## Run the unit tests, the TAP tests in both insert modes, and the lab's tests

check-unit: all ## Run the unit tests
	@$(NVWAL_MAKE) unit-tests
	@$(UNPRIVILEGED) unit sh -c 'prove --exec "" $$NVWAL_UNIT/test_*'

check-tap: all stock ## Run the TAP tests (narrow them with TESTS=FILES and MODES=direct)
	@$(NEED) strace
	@$(foreach mode,$(MODES),echo "TAP tests, insert mode $(mode)" && \
		NVWAL_TEST_MODE=$(mode) $(UNPRIVILEGED) tap-$(mode) \
		prove --jobs $(JOBS) --exec tap-tests/run-one $(TESTS) &&) true
