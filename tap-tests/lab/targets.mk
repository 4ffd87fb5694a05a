# The virtual-machine lab; see docs/lab.md.

# Guests run the host's programs, so the host needs their tools as well.
LAB_PACKAGES := qemu-system-x86 kmod cpio xz-utils zstd e2fsprogs iproute2 ndctl \
	ibverbs-providers perl
# mkfs.ext4 reads a tar file through libarchive.
SYSTEMD_PACKAGES := systemd udev ndctl adduser e2fsprogs libarchive-tools
LAB_PARTS := $(BUILD)/lab-parts
LAB_TESTS ?= $(sort $(wildcard tap-tests/lab/*.pl))
LAB_CORE := $(wildcard $(patsubst %,tap-tests/lab/%_*.pl,006 007 010 011 012 014 015 016 022 030))

# Real machines serve one test at a time.
LAB_JOBS ?= $(if $(filter 1,$(JOBS)),1,2)
LAB_PROVE := prove --timer --jobs $(if $(NVWAL_LAB_1_COMMAND),1,$(LAB_JOBS))

.PHONY: lab-packages lab-image lab-shell lab-count check-lab check-lab-core check-systemd

lab-packages:
	@$(NEED) $(LAB_PACKAGES)

$(LAB_PARTS)/vmlinux: tap-tests/lab/bin/fetch-parts | lab-packages
	@tap-tests/lab/bin/fetch-parts $(LAB_PARTS)

$(BUILD)/lab/initramfs: $(LAB_PARTS)/vmlinux tap-tests/lab/bin/make-image tap-tests/lab/bin/init
	@tap-tests/lab/bin/make-image $(LAB_PARTS) $(@D)

ifneq ($(filter-out siw,$(LAB_DEVICE))$(filter-out verbs,$(LAB_LIBRARY)),)
$(error LAB_DEVICE can only be siw, and LAB_LIBRARY only verbs; see docs/lab.md)
endif

$(BUILD)/lab/siw.ko: $(BUILD)/lab/initramfs tap-tests/lab/bin/build-siw
	@$(NEED) gcc libelf1
	@tap-tests/lab/bin/build-siw $(LAB_PARTS) $@

lab-image: lab-packages $(BUILD)/lab/initramfs $(if $(LAB_DEVICE),$(BUILD)/lab/siw.ko) ## Build the kernel and initramfs of the lab's guests

lab-shell: all lab-image ## Boot two guests and run the commands on standard input in them
	@$(UNPRIVILEGED) lab-shell tap-tests/lab/bin/shell

lab-count: all lab-image ## Count the system calls, context switches and copies of a commit over RDMA
	@$(UNPRIVILEGED) lab-count tap-tests/lab/count/count.pl

check-lab: all lab-image $(if $(filter %_release.pl,$(LAB_TESTS)),last-release) ## Run the tests that need guests (LAB_TESTS=FILE... picks some)
	@$(NVWAL_MAKE) programs/visitor
	@$(UNPRIVILEGED) check-lab $(LAB_PROVE) $(LAB_TESTS)

check-lab-core: ## Run the most important of them: media, the self-test, both libraries, direct write, streaming, switchover, slots, memory rings, promotion and secrets
	@$(MAKE) check-lab LAB_TESTS="$(LAB_CORE)"

# The disk is passed open, since the checkout may be closed to the user who runs the guest.
check-systemd: lab-image ## Run Debian's unit and the example units under systemd, through reboots of a guest
	@$(IN_ROOT) unstable sh -c 'make debian-install && $(NEED) $(SYSTEMD_PACKAGES) && \
		tap-tests/debian/run-one tap-tests/systemd/make-disk.pl'
	@NVWAL_LAB_DISK=/dev/fd/3 $(UNPRIVILEGED) systemd prove --timer tap-tests/systemd/units.pl \
		3<$(BUILD)/roots/unstable/var/cache/nvwal/systemd.disk
