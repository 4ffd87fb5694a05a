# The build, the tests and the package on each Debian that nvwal supports.

.PHONY: check-systems

SUITES ?= bookworm trixie sid

check-systems: ## Build, test, package and install in a fresh root of Debian 12, 13 and unstable (SUITES=trixie picks one)
	@tap-tests/systems/run $(SUITES)
