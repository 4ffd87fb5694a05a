.PHONY: bench

bench: all stock ## Compare nvwal's speed with stock PostgreSQL's (BENCH_ARGS=--help for options)
	@[ $(FLAVOR) = release ] || { echo "Only FLAVOR=release has stock's flags" >&2; exit 1; }
	@$(NEED) valgrind
	@$(UNPRIVILEGED) bench tools/bench/bench $(BENCH_ARGS)
