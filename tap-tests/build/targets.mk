# The scripts that fetch PostgreSQL and install packages, on made-up systems.

.PHONY: check-build

check-build: ## Test fetching PostgreSQL and naming missing packages, with and without apt
	@$(NEED) curl gcc libc6-dev perl libipc-run-perl
	@prove -I tap-tests/lib tap-tests/build/*.pl
