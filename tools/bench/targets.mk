.PHONY: bench

bench: all stock ## Compare commit rates with stock PostgreSQL (BENCH_ARGS=--help for options)
	@[ $(FLAVOR) = release ] || { echo "Only FLAVOR=release has stock's flags" >&2; exit 1; }
	@$(UNPRIVILEGED) bench tools/bench/bench $(BENCH_ARGS)
