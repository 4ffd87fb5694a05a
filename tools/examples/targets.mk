# The tests of the example configurations.

.PHONY: check-patroni check-examples

check-patroni: all stock ## Run three nodes under Patroni and etcd, on loopback, with the example configurations
	@$(NEED) patroni python3-etcd etcd-server
	@$(UNPRIVILEGED) patroni prove --timer --jobs 2 --exec tap-tests/run-one \
		$(or $(PATRONI_TESTS),tap-tests/patroni/*.pl)

check-examples: all lab-image ## Test the examples for Prometheus, systemd and udev
	@$(NEED) prometheus prometheus-postgres-exporter systemd udev patroni python3-etcd
	@$(NVWAL_MAKE) faults
	@$(UNPRIVILEGED) examples prove --timer --exec tap-tests/run-one tap-tests/examples/*.pl
	@NVWAL_TEST_MODE=direct $(UNPRIVILEGED) examples-direct prove --timer --exec tap-tests/run-one \
		tap-tests/examples/prometheus.pl
