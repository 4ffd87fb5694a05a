# The commit that the benchmark's contender "release" is built from.
LAST_RELEASE := 8e72bef086bbc566671e7d6b8a81eca8d305a49e
LAST_RELEASE_DIR := $(BUILD)/last-release

.PHONY: bench check-bench last-release clean-last-release

bench: all stock last-release ## Compare nvwal's speed with stock PostgreSQL's (BENCH_ARGS=--help for options)
	@[ $(FLAVOR) = release ] || { echo "Only FLAVOR=release has stock's flags" >&2; exit 1; }
	@$(NEED) valgrind
	@$(NVWAL_MAKE) round-trip
	@NVWAL_RELEASE_COMMIT=$(LAST_RELEASE) $(UNPRIVILEGED) bench tap-tests/bench/bench $(BENCH_ARGS)

check-bench: all stock ## Test the benchmark itself, with a few short runs
	@$(NVWAL_MAKE) round-trip
	@$(UNPRIVILEGED) check-bench prove --exec tap-tests/run-one tap-tests/bench/*.pl

last-release: $(TARBALL) ## Build nvwal's last release, from git history, into build/last-release/install
	@JOBS=$(JOBS) tap-tests/bench/build-release $(LAST_RELEASE) $(TARBALL) $(LAST_RELEASE_DIR)

clean: clean-last-release

clean-last-release:
	rm -rf $(LAST_RELEASE_DIR)
