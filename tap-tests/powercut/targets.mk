.PHONY: check-powercut check-powercut-ring check-powercut-server check-mutants soak simulators

simulators: all
	@$(NVWAL_MAKE) programs/powercut/explore programs/powercut/preload.so

check-powercut: check-powercut-ring check-powercut-server ## Cut the power of the ring code at every step, and of real servers (SEED=N)

check-powercut-ring: simulators
	@prove --exec '' $(OBJ)/nvwal/programs/powercut/explore :: $(SEED)

check-powercut-server: simulators
	@CUTS=$(or $(CUTS),60) SEED=$(SEED) $(UNPRIVILEGED) powercut tap-tests/powercut/cut-servers

soak: simulators ## Cut the power of real servers 1,000 times, with failovers (CUTS=N, SEED=N)
	@CUTS=$(or $(CUTS),1000) SEED=$(SEED) $(UNPRIVILEGED) soak tap-tests/powercut/cut-servers

# A test that fails on the real code would catch every mutant, so it goes first.
check-mutants: check-powercut ## Take out each flush, fence and sync in turn, and see check-powercut notice
	@FLAVOR=$(FLAVOR) tap-tests/powercut/mutate $(OBJ)/nvwal $(NVWAL_MAKE)
