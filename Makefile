# nvwal's entry points.  "make help" lists them; docs/development.md explains
# the layout of build/.

PREFIX ?= /usr/local/nvwal
FLAVORS := release debug full
FLAVOR ?= release
JOBS ?= $(shell nproc)

ROOT := $(CURDIR)
BUILD := $(ROOT)/build
# Not every shell expands the tilde in PREFIX=~/nvwal.
TARGET := $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
UNPRIVILEGED := FLAVOR=$(FLAVOR) tools/build/unprivileged
NEED := tools/build/install-packages

ifneq ($(words $(ROOT)),1)
$(error PostgreSQL cannot be built under a path with spaces; move this checkout)
endif
ifeq ($(filter $(FLAVOR),$(FLAVORS)),)
$(error FLAVOR must be "release", "debug" or "full", not "$(FLAVOR)")
endif

MAKEFLAGS += --no-print-directory
.DELETE_ON_ERROR:
# The sub-makes that do the work run JOBS jobs each.
.NOTPARALLEL:

.PHONY: all install clean distclean help

all: ## Build everything into build/release/install (FLAVOR=debug adds assertions, FLAVOR=full all of Debian's features)

install: all man ## Copy the build, the manual and the examples to PREFIX (default /usr/local/nvwal)
	$(call install_into,$(TARGET))
	@echo "nvwal is installed: $(TARGET)/bin"

include tools/build/postgres.mk
include tap-tests/targets.mk $(sort $(wildcard tap-tests/*/targets.mk tools/*/targets.mk))

clean: ## Remove what was built, but keep PostgreSQL's source
	rm -rf $(addprefix $(BUILD)/,$(FLAVORS) stock lab man deb results)

# The Debian systems in build/roots belong to root.
distclean: ## Remove build/ altogether
	@[ ! -d $(BUILD)/roots ] || [ "$$(id -u)" -eq 0 ] || sudo rm -rf --one-file-system $(BUILD)/roots
	rm -rf $(BUILD)

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-20s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
