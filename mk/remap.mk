# The module with which a test changes QEMU's memory map while other vCPUs do MMIO.

REMAP_SOURCES := $(wildcard tests/guest/remap/*)

.PHONY: remap-module lint-remap-module

guest-tests: remap-module
lint-driver: lint-remap-module

remap-module: setup
	$(call kbuild,remap,$(REMAP_SOURCES))
	install -C -D -m 644 -t $(BUILD)/tests $(BUILD)/obj/remap/remap.ko

lint-remap-module: setup setup-lint
	$(call kbuild,lint-remap,$(REMAP_SOURCES),$(KBUILD_LINT))
