# The demos: a lost ring and a failover, told in the lab or on this machine.

.PHONY: demo demo-local

demo: all lab-image ## Lose a ring, then fail over, between two guests, with emulated NVDIMMs and RDMA
	@$(UNPRIVILEGED) demo tap-tests/demo/failover lab

demo-local: all ## The same over TCP, with no guests
	@$(UNPRIVILEGED) demo-local tap-tests/demo/failover local
