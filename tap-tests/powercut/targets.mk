.PHONY: check-powercut check-powercut-ring check-powercut-server check-powercut-ringless \
	check-powercut-memory check-mutants soak simulators

CUT_SERVERS := tap-tests/powercut/cut-servers

simulators: all
	@$(NVWAL_MAKE) programs/powercut/explore programs/powercut/preload.so faults

check-powercut: check-powercut-ring check-powercut-server check-powercut-ringless check-powercut-memory ## Cut the power of the ring code at every step, and of real servers: with their rings, without, and on memory rings (SEED=N)

check-powercut-ring: simulators
	@prove --exec '' $(OBJ)/nvwal/programs/powercut/explore :: $(SEED)

check-powercut-server: simulators
	@CUTS=$(or $(CUTS),60) SEED=$(SEED) $(UNPRIVILEGED) powercut $(CUT_SERVERS) tap-tests/powercut/server.pl

check-powercut-ringless: simulators stock
	@CUTS=$(or $(CUTS),24) SEED=$(SEED) $(UNPRIVILEGED) ringless $(CUT_SERVERS) tap-tests/powercut/ringless.pl

check-powercut-memory: simulators
	@CUTS=$(or $(CUTS),50) SEED=$(SEED) $(UNPRIVILEGED) memory $(CUT_SERVERS) tap-tests/powercut/memory.pl

soak: simulators ## Cut the power of real servers 1,000 times on each kind of ring, with failovers, and take 200 rings away (CUTS=N, SEED=N)
	@CUTS=$(or $(CUTS),1000) SEED=$(SEED) $(UNPRIVILEGED) soak $(CUT_SERVERS) tap-tests/powercut/server.pl
	@$(MAKE) check-powercut-ringless CUTS=200
	@$(MAKE) check-powercut-memory CUTS=$(or $(CUTS),1000)

# A test that fails on the real code would catch every mutant, so it goes first.
check-mutants: check-powercut ## Take out each flush, fence, sync, drain and rule of memory rings in turn, and see the tests notice
	@$(MAKE) check-tap MODES=staged TESTS='tap-tests/t/*_ringless_*.pl tap-tests/t/10[0-2]_memory_*.pl'
	@FLAVOR=$(FLAVOR) tap-tests/powercut/mutate $(OBJ)/nvwal $(NVWAL_MAKE)
