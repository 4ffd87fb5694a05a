# The package beside Debian's own PostgreSQL 18, which only Debian's unstable suite has.

.PHONY: check-debian bench-debian debian-install debian-tests

IN_ROOT := tap-tests/debian/in-root
DEBIAN_TESTS ?= $(sort $(wildcard tap-tests/debian/*.pl))

check-debian: ## Test the package with Debian's PostgreSQL 18, extensions and tools (DEBIAN_TESTS=FILE... picks some)
	@$(IN_ROOT) unstable make debian-tests DEBIAN_TESTS="$(DEBIAN_TESTS)"

bench-debian: ## Compare how fast the package and Debian's server take new connections
	@$(IN_ROOT) unstable sh -c 'make debian-install && tap-tests/debian/run-one tap-tests/debian/bench-connect'

# The rest runs in that root.
debian-install: deb
	@[ -e /etc/nvwal-test-root ] || { echo 'This installs packages; run "make check-debian".' >&2; exit 1; }
	@$(NEED) postgresql-18 iproute2 sudo
	@tools/build/quietly $(BUILD)/deb/install.out apt-get -y --reinstall --allow-downgrades \
		--no-install-recommends install $(BUILD)/deb/nvwal_*.deb

# A test names what it needs on lines "# Packages: NAME...".  It has no network, so a
# script in prepare/ fetches anything else.
debian-tests: debian-install
	@$(NEED) $$(sed -n 's/^# Packages: //p' $(DEBIAN_TESTS))
	@$(foreach script,$(wildcard tap-tests/debian/prepare/*),$(script) &&) true
	@prove --timer --jobs $(JOBS) --exec tap-tests/debian/run-one $(DEBIAN_TESTS)
