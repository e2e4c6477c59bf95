# The nestedsgx command, and what it boots besides the firmware.

.PHONY: cli

# The command finds QEMU and the kernel through links beside its other files.
cli: setup ## Build the nestedsgx command and the guest's initramfs
	cargo build --locked --release --package nestedsgx
	cargo rustc --locked --release --package nestedsgx-init -- -C target-feature=+crt-static -C strip=symbols
	install -C -D $(TARGET_DIR)/release/nestedsgx $(BUILD)/bin/nestedsgx
	@mkdir -p $(LIB)
	scripts/make-initramfs $(TARGET_DIR)/release/nestedsgx-init $(KERNEL_MODULES) $(LIB)/initramfs.cpio
	ln -sf $(abspath $(KERNEL)) $(LIB)/vmlinuz
	ln -sf $(abspath $(or $(shell command -v $(QEMU)),$(QEMU))) $(LIB)/qemu-system-x86_64
