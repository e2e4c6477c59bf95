# `make lint`: rustfmt, clippy and rustdoc on every target, shellcheck, ruff and mypy, the modules
# with W=1 and sparse, and the manual's links.

LINTS := lint-format lint-manual lint-python lint-native lint-enclaves lint-bare-metal lint-rustdoc lint-driver lint-scripts
MODULE_LINTS := $(addprefix lint-module-,driver $(TEST_MODULES))

.PHONY: lint $(LINTS) $(MODULE_LINTS)

lint: $(LINTS) ## Run rustfmt, clippy, rustdoc, ruff, mypy, shellcheck and sparse, and check the manual's links

$(LINTS) $(MODULE_LINTS): setup setup-lint

lint-format:
	cargo fmt --all --check
	cargo fmt --manifest-path samples/Cargo.toml --all --check
	cargo fmt --manifest-path bench/workloads/Cargo.toml --all --check
	cargo fmt --manifest-path tests/cargo-workspace/Cargo.toml --all --check
	cargo fmt --manifest-path tests/enclave/Cargo.toml --check
	cargo fmt $(STOCK_CLIENTS) --check
	cargo fmt --manifest-path verifier/python/Cargo.toml --check
	rustfmt --check --edition 2024 enclave/template/src/main.rs
	rustfmt --check --edition 2021 samples/teaclave/*.rs

lint-manual:
	@cargo run --locked --quiet --package manual -- $$(git ls-files --cached --others --exclude-standard)

PYTHON_TOOL := $(CACHE)/python-tools/bin/python -m
PYTHON_SETTINGS := verifier/python/pyproject.toml
PYTHON_CLIENT := enclave/template/client.py

lint-python:
	@scripts/setup python-tools
	$(PYTHON_TOOL) ruff check --no-cache --config $(PYTHON_SETTINGS) verifier/python $(PYTHON_CLIENT)
	$(PYTHON_TOOL) ruff format --no-cache --check --config $(PYTHON_SETTINGS) verifier/python $(PYTHON_CLIENT)
	$(PYTHON_TOOL) mypy --cache-dir $(BUILD)/obj/mypy --config-file $(PYTHON_SETTINGS) \
		verifier/python/nestedsgx $(PYTHON_CLIENT)

LIST_PACKAGES := cargo tree --locked --depth 0

# The first line keeps a new crate from going untested, as test-crates runs the default members.
lint-native:
	@test "$$($(LIST_PACKAGES))" = "$$($(LIST_PACKAGES) $(NATIVE_PACKAGES) --exclude system-tests)" || \
		{ echo 'Each crate must be in default-members of Cargo.toml, or in BARE_METAL_PACKAGES' >&2; false; }
	cargo clippy --locked $(NATIVE_PACKAGES) --all-targets -- -D warnings
	cargo clippy --locked $(STOCK_CLIENTS) -- -D warnings
	cargo clippy --locked --manifest-path verifier/python/Cargo.toml -- -D warnings
	$(call cargo_tls_client,clippy) -- -D warnings
	$(CC) $(C_FLAGS) -fsyntax-only samples/gramine/visits.c

# The workloads have no conditional compilation, so their native build needs no run of its own.
lint-enclaves: setup-sgx template
	$(call cargo_sgx,clippy,samples) $(ONLY_ENCLAVES) -- -D warnings
	$(call cargo_sgx,clippy,$(TEMPLATE)),test --all-targets -- -D warnings
	$(call cargo_sgx,clippy,tests/enclave) -- -D warnings
	$(SQLITE_ENV) $(call cargo_sgx,clippy,bench/workloads) -- -D warnings

# Only the monitor's top crate may depend on SGX.
WITHOUT_SGX := $(addprefix --package svsm-,api core mm machine simd $(patsubst services/%/,%,$(wildcard services/*/)))

# These have no heap, so as in the build, their features are kept apart from the monitor's.
WITHOUT_HEAP := snp-emulator hostile-compartment

lint-bare-metal:
	crates=$$(cargo tree --locked --edges normal --format '{lib}' $(WITHOUT_SGX)) && ! echo "$$crates" | grep sgx
	$(CARGO_BARE_METAL) clippy $(BARE_METAL_FLAGS) \
		$(addprefix --package ,$(filter-out $(WITHOUT_HEAP),$(BARE_METAL_PACKAGES))) -- -D warnings
	$(CARGO_BARE_METAL) clippy $(BARE_METAL_FLAGS) $(addprefix --package ,$(WITHOUT_HEAP)) -- -D warnings
	$(CARGO_BARE_METAL) clippy $(LOADER_FLAGS) -- -D warnings

DOC := doc --no-deps --document-private-items

lint-rustdoc: export RUSTDOCFLAGS := -D warnings
lint-rustdoc: setup-sgx
	cargo $(DOC) --locked $(NATIVE_PACKAGES)
	$(CARGO_BARE_METAL) $(DOC) $(BARE_METAL_FLAGS) $(addprefix --package ,$(BARE_METAL_PACKAGES))
	$(CARGO_BARE_METAL) $(DOC) $(LOADER_FLAGS)
	$(call cargo_sgx,$(DOC),samples) $(ONLY_ENCLAVES)

lint-driver: $(MODULE_LINTS)
	tests/module-layers $(BUILD)/obj/lint-driver/nestedsgx.mod

$(MODULE_LINTS): lint-module-%:
	$(call kbuild,lint-$*,$($*_sources),W=1 KCFLAGS=-Werror C=2 CF=-Wsparse-error)

SCRIPTS = .ci/run $(shell find scripts -type f ! -name '*.md') $(addprefix packaging/,notices template stage install dist guest/allow-execution guest/copy-certificates) \
	bench/trace/traced-qemu $(wildcard cli/src/disk/*.sh) samples/demo samples/key-transfer/configure $(wildcard tests/packages/*) \
	$(addprefix tests/,module-layers reproducible run-suites guest/with-swap guest/beyond-the-guide guest/log-after-reboot guest/own-guest/init guest/own-guest/make-initrd)

lint-scripts:
	shellcheck --external-sources $(SCRIPTS)
