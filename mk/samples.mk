# Enclaves: compiled, converted to SGXS and signed, with Fortanix's stock tools.

SAMPLES := $(addprefix $(BUILD)/samples/,hello tcp-echo)
TEST_ENCLAVE := $(BUILD)/tests/exerciser
ENCLAVES := $(SAMPLES) $(TEST_ENCLAVE)
SIGNING_KEY := $(BUILD)/samples/signing-key.pem

SGX_TOOLS := $(CACHE)/sgx-tools/bin
SGX_TARGET := x86_64-fortanix-unknown-sgx
SGX_ELF := $(TARGET_DIR)/sgx/$(SGX_TARGET)/release

# $(call cargo_sgx,COMMAND,WORKSPACE)
cargo_sgx = CARGO_TARGET_X86_64_FORTANIX_UNKNOWN_SGX_RUSTFLAGS='-L $(CACHE)/libunwind' \
	$(CARGO_STD) $1 --locked --release --manifest-path $2/Cargo.toml --target-dir $(TARGET_DIR)/sgx \
	--target $(SGX_TARGET) -Zbuild-std=std,panic_unwind

.PHONY: samples test-enclave setup-sgx compile-samples compile-test-enclave lint-enclaves

samples: $(SAMPLES:=.sig) ## Build and sign the sample enclaves
	@mkdir -p $(BUILD)/bin
	ln -sf $(SGX_TOOLS)/ftxsgx-runner $(BUILD)/bin/ftxsgx-runner

test-enclave: $(TEST_ENCLAVE).sig

setup-sgx: setup
	@scripts/setup libunwind sgx-tools

compile-samples: setup-sgx
	$(call cargo_sgx,build,samples)

compile-test-enclave: setup-sgx
	$(call cargo_sgx,build,tests/enclave)

# Cargo decides whether these change. The empty recipes make make look at them again.
$(addprefix $(SGX_ELF)/,$(notdir $(SAMPLES))): compile-samples ;
$(SGX_ELF)/$(notdir $(TEST_ENCLAVE)): compile-test-enclave ;

$(SAMPLES:=.sgxs): $(BUILD)/samples/%.sgxs: $(SGX_ELF)/%
$(TEST_ENCLAVE).sgxs: $(BUILD)/tests/%.sgxs: $(SGX_ELF)/%
$(ENCLAVES:=.sgxs): mk/samples.mk
	@mkdir -p $(@D)
	$(SGX_TOOLS)/ftxsgx-elf2sgxs $(filter $(SGX_ELF)/%,$^) --output $@ \
		--heap-size 0x100000 --stack-size 0x10000 --threads 8

$(ENCLAVES:=.sig): %.sig: %.sgxs $(SIGNING_KEY)
	$(SGX_TOOLS)/sgxs-sign --key $(SIGNING_KEY) $< $@

# SGX wants RSA-3072 with exponent 3.
$(SIGNING_KEY):
	@mkdir -p $(@D)
	openssl genrsa -3 -out $@ 3072

lint-enclaves: setup-sgx
	cargo fmt --manifest-path samples/Cargo.toml --all --check
	cargo fmt --manifest-path tests/enclave/Cargo.toml --check
	$(call cargo_sgx,clippy,samples) -- -D warnings
	$(call cargo_sgx,clippy,tests/enclave) -- -D warnings
