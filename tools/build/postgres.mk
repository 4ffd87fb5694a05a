# Fetch, patch, configure and build PostgreSQL: with nvwal, and as "stock".

BUILD_PACKAGES = gcc libc6-dev bison flex perl pkg-config git bzip2 \
	libreadline-dev zlib1g-dev libssl-dev libicu-dev liblz4-dev libzstd-dev \
	libipc-run-perl libpmem-dev libpmem2-dev libibverbs-dev librdmacm-dev ibverbs-providers \
	$(BUILD_PACKAGES_$(FLAVOR)) --if-offered librpma-dev
BUILD_PACKAGES_full := g++ clang llvm-dev dpkg-dev gettext libcurl4-openssl-dev libkrb5-dev \
	libldap-dev libnuma-dev libpam0g-dev libperl-dev libselinux-dev libsystemd-dev \
	liburing-dev libxml2-dev libxslt1-dev python3-dev systemtap-sdt-dev tcl-dev tzdata uuid-dev

TARBALL := $(BUILD)/postgresql.tar.bz2
PATCHED := $(BUILD)/postgres
PRISTINE := $(BUILD)/upstream

# The install is relocatable, so the configured prefix only fixes its layout.
CONFIGURE_FLAGS := --prefix=/usr/local/pgsql --disable-rpath --enable-depend \
	--enable-tap-tests --with-ssl=openssl --with-lz4 --with-zstd
CONFIGURE_FLAGS_debug := --enable-debug --enable-cassert --enable-injection-points
# The features, the places of the system's files and the hardening of Debian's
# postgresql-18.  tap-tests/debian/001_features.pl compares the two.
CONFIGURE_FLAGS_full = --with-tcl --with-perl --with-python --with-pam --with-libxml \
	--with-libxslt --with-uuid=e2fs --with-gssapi --with-ldap --with-llvm --with-libcurl \
	--with-libnuma --with-liburing --with-systemd --with-selinux --enable-nls --enable-dtrace \
	--sysconfdir=/etc/postgresql-common --with-system-tzdata=/usr/share/zoneinfo \
	PYTHON=/usr/bin/python3 LLVM_CONFIG=/usr/bin/llvm-config CLANG=/usr/bin/clang \
	$(shell DEB_BUILD_MAINT_OPTIONS='hardening=+all reproducible=-fixfilepath,-fixdebugpath' \
		DEB_CFLAGS_STRIP=-g DEB_CXXFLAGS_STRIP=-g dpkg-buildflags --export=cmdline | \
		grep -oE '\<(C|CPP|CXX|LD)FLAGS="[^"]*"')

# PostgreSQL's makefiles generate their headers only when MAKELEVEL is 0.
PG_MAKE = env -u MAKEFLAGS -u MAKELEVEL LD_RUN_PATH='$$ORIGIN/../lib' make -s -j$(JOBS)
OBJ := $(BUILD)/$(FLAVOR)/obj
NVWAL_MAKE = $(PG_MAKE) -C $(OBJ)/nvwal -f $(ROOT)/tools/build/nvwal.mk NVWAL_ROOT=$(ROOT)

.PHONY: packages headers stock patches

packages:
	@[ "$$(uname -m)" = x86_64 ] || { echo "nvwal runs only on x86-64, and this is $$(uname -m):" \
		"the order of its flushes has been worked out for no other CPU." >&2; exit 1; }
	@$(NEED) $(BUILD_PACKAGES)

$(TARBALL): core/postgres.pin | packages
	@tools/build/fetch-postgres $@

$(PRISTINE)/.unpacked: $(TARBALL)
	@rm -rf $(PRISTINE) $(BUILD)/stock && mkdir $(PRISTINE)
	@tar -xf $< -C $(PRISTINE) --strip-components=1 --no-same-owner
	@touch $@

# Makefile.custom is PostgreSQL's own hook for local additions to its build.
$(PATCHED)/src/Makefile.custom: $(TARBALL)
	@rm -rf $(addprefix $(BUILD)/,$(FLAVORS))
	@tools/build/patch-tree unpack $(PATCHED) $<
	@echo 'include $$(top_srcdir)/../../tools/build/link.mk' >$@

# The directory is listed so that removing a patch counts as a change.
$(BUILD)/.patched: $(PATCHED)/src/Makefile.custom core/patches $(wildcard core/patches/*.patch)
	@echo "Applying core/patches/"
	@tools/build/patch-tree apply $(PATCHED)
	@touch $@

patches: ## Regenerate core/patches/ from the edited tree in build/postgres
	@tools/build/patch-tree export $(PATCHED)
	@touch $(BUILD)/.patched

# $(call configure,FLAVOR,SOURCE)
define configure
	@echo "Configuring and building PostgreSQL ($(1)); the first time takes some minutes"
	@mkdir -p $(@D) && ln -sfn root/usr/local/pgsql $(BUILD)/$(1)/install
	@cd $(@D) && $(ROOT)/tools/build/quietly $(@D)/configure.out \
		$(2)/configure $(CONFIGURE_FLAGS) $(CONFIGURE_FLAGS_$(1))
	@touch $@
endef

$(OBJ)/.configured: $(PATCHED)/src/Makefile.custom | packages $(BUILD)/.patched
	$(call configure,$(FLAVOR),$(PATCHED))

$(BUILD)/stock/obj/.configured: $(PRISTINE)/.unpacked
	$(call configure,stock,$(PRISTINE))

# $(call install_postgres,FLAVOR)
install_postgres = $(PG_MAKE) -C $(BUILD)/$(1)/obj world-bin && \
	$(PG_MAKE) -C $(BUILD)/$(1)/obj install-world-bin DESTDIR=$(BUILD)/$(1)/root

headers: packages $(BUILD)/.patched $(OBJ)/.configured
	@mkdir -p $(OBJ)/nvwal
	@$(PG_MAKE) -C $(OBJ)/src/backend generated-headers

# PostgreSQL's programs link our libraries, and our programs link PostgreSQL's.
all: headers
	@$(NVWAL_MAKE) libraries
	@$(call install_postgres,$(FLAVOR))
	@$(NVWAL_MAKE) install DESTDIR=$(BUILD)/$(FLAVOR)/root
	@echo "nvwal is built: build/$(FLAVOR)/install/bin"

stock: $(BUILD)/stock/.installed ## Build unpatched PostgreSQL, with the same flags, into build/stock/install

$(BUILD)/stock/.installed: $(BUILD)/stock/obj/.configured | packages
	@$(call install_postgres,stock)
	@touch $@
