# What the tests of `run --kernel` and `run --disk` boot.

OWN_GUEST := tests/guest/own-guest

.PHONY: own-guest lint-own-guest

test-system: own-guest
lint-driver: lint-own-guest

own-guest: cli driver $(BUILD)/tests/loader.efi
	@scripts/setup test-packages
	$(OWN_GUEST)/make-initrd $(BUILD) $(KERNEL_MODULES) $(BUILD)/tests/own-initrd.cpio

$(BUILD)/tests/loader.efi: $(OWN_GUEST)/loader.S
	@mkdir -p $(@D)
	$(CC) -c -o $@.o $<
	ld -m i386pep --subsystem 10 --entry start --strip-all -o $@ $@.o

lint-own-guest: setup-lint
	shellcheck $(OWN_GUEST)/init $(OWN_GUEST)/make-initrd
