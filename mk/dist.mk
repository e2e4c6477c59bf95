# Installing and packaging. docs/installing.md explains both.

PREFIX ?= /usr/local
DIST := $(BUILD)/dist
XZ_LEVEL := 6
SHARE := $(BUILD)/share
VERSION := $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml)
PACKAGING_SCRIPTS := $(addprefix packaging/,notices stage install dist) $(wildcard tests/packages/*)

# Under sudo there is neither the user's Rust nor their cache, and what is built would be root's.
BUILD_IF_MINE := $(shell test -O Makefile && echo all)

.PHONY: manuals notices install uninstall dist setup-dist lint-packaging
.PHONY: test-install test-packages test-bare-sources

all: manuals notices

manuals: client
	rm -rf $(SHARE)/man
	$(TARGET_DIR)/release/nestedsgx-manuals $(SHARE)

notices: setup-sgx
	@scripts/setup sgx-tools-licences $(if $(call cached,$(OVMF)),ovmf-copyright)
	packaging/notices $(SHARE)/doc/nestedsgx $(KERNEL) $(OVMF)

# The paths travel in the environment, so that no shell takes them for code.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export DESTDIR := $(DESTDIR)

install: $(BUILD_IF_MINE) ## Install into PREFIX, by default /usr/local; DESTDIR is honoured
	@packaging/install $(BUILD)

uninstall: ## Remove what `make install` has put into PREFIX
	@packaging/install --undo

dist: all setup-dist ## Make the Debian packages and the tarball, in build/dist
	packaging/dist $(BUILD) $(VERSION) $(XZ_LEVEL) $(DIST)

setup-dist:
	@scripts/setup dist-packages

OTHER_SUITES += test-install test-packages test-bare-sources

test-bare-sources:
	tests/packages/bare-sources

test-install: all ## Test `make install` and `make uninstall`
	tests/packages/make-install $(BUILD)

test-packages: all setup-dist stock-clients ## Test the packages and the tarball in a new Debian root
	@scripts/setup test-packages
	packaging/dist $(BUILD) $(VERSION) 0 $(BUILD)/tests/dist
	tests/packages/run $(BUILD) $(KERNEL_BUILD)

lint-host: lint-packaging

lint-packaging: setup-lint
	shellcheck --external-sources $(PACKAGING_SCRIPTS)
