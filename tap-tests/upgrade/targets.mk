# The tests of docs/upgrading.md that need no other Debian.

.PHONY: check-upgrade

UPGRADE_TESTS ?= tap-tests/upgrade/*.pl

check-upgrade: all last-release ## Test a rolling upgrade from the last release, and a new cluster on the old one's device
	@$(UNPRIVILEGED) upgrade prove --timer --jobs $(JOBS) --exec tap-tests/run-one $(UPGRADE_TESTS)
