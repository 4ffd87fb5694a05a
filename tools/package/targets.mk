# What an install holds, the Debian package, and their tests.

.PHONY: man deb deb-of-flavor check-install check-install-clone

MAN_PAGES := $(patsubst docs/commands/%.md,$(BUILD)/man/%.1,$(wildcard docs/commands/*.md))
MANUAL := $(shell find docs tools/examples -type f ! -name targets.mk)
DEB_PREFIX := /usr/lib/nvwal

# $(call install_into,DIRECTORY)
define install_into
	@chmod -R go+rX $(BUILD)/$(FLAVOR)/install/.
	@umask 022 && mkdir -p "$(1)" && cp -R --remove-destination $(BUILD)/$(FLAVOR)/install/. "$(1)"
	@install -D -m 644 -t "$(1)/share/man/man1" $(MAN_PAGES)
	@install -D -m 644 -t "$(1)/share/doc/nvwal" LICENSE
	@for file in $(MANUAL); do install -D -m 644 $$file "$(1)/share/doc/nvwal/$${file#*/}" || exit; done
endef

man: $(MAN_PAGES) ## Make the man pages in build/man from docs/commands/

$(BUILD)/man/%.1: docs/commands/%.md tools/package/make-man
	@$(NEED) go-md2man
	@mkdir -p $(@D)
	@tools/package/make-man $< >$@

deb: ## Build the Debian package, build/deb/nvwal_*.deb (FLAVOR=full unless you name another)
	@$(MAKE) FLAVOR=$(if $(filter file,$(origin FLAVOR)),full,$(FLAVOR)) deb-of-flavor

deb-of-flavor: all man
	@$(NEED) dpkg-dev
	@rm -rf $(BUILD)/deb
	$(call install_into,$(BUILD)/deb/root$(DEB_PREFIX))
	@tools/package/make-deb $(BUILD)/deb/root $(DEB_PREFIX) $(BUILD)/deb

check-install: deb ## Test the package and "make install" as a new user (needs root or sudo)
	@$(NEED) man-db postgresql-client
	@tap-tests/install/from-package $(BUILD)/deb/nvwal_*.deb

check-install-clone: $(TARBALL) ## Test "make install" from a fresh clone, which builds PostgreSQL again
	@$(NEED) man-db
	@PG_TARBALL=$(TARBALL) tap-tests/install/from-clone
