.PHONY: check-upstream check-upstream-core check-upstream-programs upstream-kit upstream-suites

# "off" is a mode here too, unless the user has chosen.
UPSTREAM_MODES = $(MODES) $(if $(filter file,$(origin MODES)),off)
UPSTREAM_KIT := $(BUILD)/$(FLAVOR)/upstream-kit

check-upstream: ## Run PostgreSQL's own tests with a ring (narrow them with SUITES=recovery, MODES=direct, ONLY=REGEX; MEDIUM=memory for memory rings)
	@$(MAKE) FLAVOR=debug upstream-suites

check-upstream-core: ## Run PostgreSQL's regression and recovery tests in both insert modes
	@$(MAKE) check-upstream SUITES="regress recovery" MODES="$(MODES)"

check-upstream-programs: ## Run the tests of pg_basebackup and pg_receivewal against our programs
	@$(MAKE) upstream-suites SUITES="format-nvwal nvwal-basebackup nvwal-receivewal" \
		MODES="$(lastword $(MODES))"

# The modules that PostgreSQL's tests load, and that an install leaves out.
upstream-kit: all
	@$(PG_MAKE) -C $(OBJ)/src/test/modules/injection_points install DESTDIR=$(UPSTREAM_KIT)
	@install -D -t $(UPSTREAM_KIT)/usr/local/pgsql/lib $(OBJ)/src/test/regress/regress.so

# The tests come from the unpatched source, so no patch can have edited them.
# They go through a pipe because the runner may be unable to read the checkout.
upstream-suites: upstream-kit $(PRISTINE)/.unpacked
	@$(NEED) lz4 zstd
	@tar -c -C $(PRISTINE) src/test src/bin contrib -C $(UPSTREAM_KIT)/usr/local pgsql | \
		$(UNPRIVILEGED) upstream tap-tests/upstream/run --jobs=$(JOBS) \
		--modes="$(UPSTREAM_MODES)" --suites="$(SUITES)" --only='$(value ONLY)'
