# Tests, lints and benchmarks.

export NESTEDSGX_TEST_DATA ?= $(abspath $(wildcard ../shared/attestation-data))
ifeq ($(NESTEDSGX_TEST_DATA),)
unexport NESTEDSGX_TEST_DATA
endif
export NESTEDSGX_BUILD := $(abspath $(BUILD))

# The parts of `make test`, to which other files add theirs. Each is made even if another has failed.
HOST_SUITES += test-crates
OTHER_SUITES += test-system
RUN_SUITES := tests/run-suites $(BUILD)/tests/logs

.PHONY: test test-release test-host test-crates test-system lint lint-host setup-lint bench-boot plain-run

test: setup ## Run the tests that every change must pass, and list those that fail
	@MAKE=$(MAKE) $(RUN_SUITES) $(HOST_SUITES) $(OTHER_SUITES)

test-release: ## Run those that a release must pass as well: a second build, and the newest kernel

test-host: setup ## Run the tests that need no VM
	@MAKE=$(MAKE) $(RUN_SUITES) $(HOST_SUITES)

test-crates: setup
	cargo test --locked --no-fail-fast $(HOST_PACKAGES) --exclude system-tests

test-system: all plain-run test-enclave test-firmware guest-tests ## Run the tests that boot VMs; TESTS=WORD selects by name
	@rm -rf $(BUILD)/tests/scratch
	cargo test --locked --no-fail-fast --package system-tests -- $(TESTS)

lint: setup-lint lint-host lint-enclaves lint-firmware lint-driver ## Run rustfmt, clippy, shellcheck and sparse

setup-lint:
	@scripts/setup lint-packages

lint-host: setup setup-lint
	cargo fmt --all --check
	cargo clippy --locked $(HOST_PACKAGES) --all-targets -- -D warnings
	shellcheck --external-sources .ci/run tests/run-suites $(shell find scripts -type f)

bench-boot: all plain-run ## Compare the time to boot with that of plain QEMU
	cargo run --locked --package system-tests --bin bench-boot

# The same guest with no SNP beneath it.
plain-run: setup
	cargo build --locked --package system-tests --bin plain-run
	install -C -D $(TARGET_DIR)/debug/plain-run $(BUILD)/tests/plain-run
	ln -sf $(abspath $(OVMF)) $(BUILD)/tests/OVMF.fd
