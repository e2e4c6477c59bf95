# Installing and packaging. docs/guides/installing.md explains both.

PREFIX ?= /usr/local
DIST := $(BUILD)/dist
XZ_LEVEL := 6
SHARE := $(BUILD)/share
VERSION := $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml)

# Under sudo there is neither the user's Rust nor their cache, and what is built would be root's.
BUILD_IF_MINE := $(shell test -O Makefile && echo all)

.PHONY: manuals notices install uninstall dist

manuals: command
	$(CARGO_HOST) --bin nestedsgx-manuals
	rm -rf $(SHARE)/man
	$(TARGET_DIR)/release/nestedsgx-manuals $(SHARE)

notices: setup-sgx
	@scripts/setup sgx-tools-licences $(if $(call cached,$(OVMF)),ovmf-copyright)
	packaging/notices $(SHARE)/doc/nestedsgx $(KERNEL) $(OVMF) $(TPM_LIBRARIES)

# The paths travel in the environment, so that no shell takes them for code.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export DESTDIR := $(DESTDIR)

install: $(BUILD_IF_MINE) ## Install into PREFIX, by default /usr/local; DESTDIR is honoured
	@packaging/install $(BUILD)

uninstall: ## Remove what `make install` has put into PREFIX
	@packaging/install --undo

dist: all setup-dist ## Make the Debian packages and the tarball, in build/dist
	packaging/dist $(BUILD) $(VERSION) $(XZ_LEVEL) $(DIST)
