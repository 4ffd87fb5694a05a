# The virtual-machine lab; see docs/lab.md.

# Guests run the host's programs, so the host needs their tools as well.
LAB_PACKAGES := qemu-system-x86 kmod cpio xz-utils e2fsprogs iproute2 ndctl \
	ibverbs-providers perl
LAB_PARTS := $(BUILD)/lab-parts
LAB_TESTS ?= $(sort $(wildcard tap-tests/lab/*.pl))

.PHONY: lab-packages lab-image lab-shell check-lab

lab-packages:
	@$(NEED) $(LAB_PACKAGES)

$(LAB_PARTS)/vmlinux: tools/lab/fetch-parts | lab-packages
	@tools/lab/fetch-parts $(LAB_PARTS)

$(BUILD)/lab/initramfs: $(LAB_PARTS)/vmlinux tools/lab/make-image tools/lab/init
	@tools/lab/make-image $(LAB_PARTS) $(@D)

lab-image: lab-packages $(BUILD)/lab/initramfs ## Build the kernel and initramfs of the lab's guests

lab-shell: all lab-image ## Boot two guests and run the commands on standard input in them
	@$(UNPRIVILEGED) lab-shell tools/lab/shell

check-lab: all lab-image ## Run the tests that need guests (LAB_TESTS=FILE... picks some)
	@$(NVWAL_MAKE) programs/visitor
	@$(UNPRIVILEGED) check-lab prove --timer $(LAB_TESTS)
