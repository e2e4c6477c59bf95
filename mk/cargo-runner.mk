# For the test of the Cargo runner: what `rustup target add` would install, from the standard library
# that the other enclaves have compiled. The test's own Cargo then needs no unstable switch.

SGX_SYSROOT_LIB := $(BUILD)/tests/sysroot/lib/rustlib/$(SGX_TARGET)/lib

.PHONY: test-sysroot lint-cargo-workspace

test-enclave: test-sysroot
lint-enclaves: lint-cargo-workspace

# That enclave has no dependencies, so each library that Cargo names is one of these.
test-sysroot: setup-sgx
	@rm -rf $(SGX_SYSROOT_LIB) && mkdir -p $(SGX_SYSROOT_LIB)
	$(call cargo_sgx,build,tests/enclave),test --message-format json-render-diagnostics >$(BUILD)/tests/sysroot/units.json
	cp $$(grep -o '[^"]*\.rlib' $(BUILD)/tests/sysroot/units.json) $(CACHE)/libunwind/libunwind.a $(SGX_SYSROOT_LIB)

lint-cargo-workspace: setup
	cargo fmt --manifest-path tests/cargo-workspace/Cargo.toml --all --check
