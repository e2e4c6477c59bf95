# Enclaves: compiled, converted to SGXS and signed, with Fortanix's stock tools.

SAMPLES := $(addprefix $(BUILD)/samples/,hello tcp-echo quote local-attestation seal attested-tls)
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

# The one sample that is no enclave. With the command's profile, it shares compiled dependencies.
TLS_CLIENT := attested-tls-client
cargo_tls_client = CARGO_PROFILE_RELEASE_OVERFLOW_CHECKS=true \
	cargo $1 --locked --release --manifest-path samples/Cargo.toml --package $(TLS_CLIENT)
ONLY_ENCLAVES := --workspace --exclude $(TLS_CLIENT)

.PHONY: samples test-enclave test-channel setup-sgx compile-samples compile-test-enclave lint-enclaves

samples: client $(SAMPLES:=.sig) ## Build and sign the sample enclaves
	$(call cargo_tls_client,build)
	install -C -t $(BUILD)/samples $(TARGET_DIR)/release/$(TLS_CLIENT)
	install -C $(SGX_ELF)/key-transfer $(BUILD)/samples/key-transfer.elf
	ln -sf $(addprefix $(SGX_TOOLS)/,ftxsgx-runner ftxsgx-elf2sgxs sgxs-sign) $(BUILD)/bin

test-enclave: $(TEST_ENCLAVE).sig compile-samples
	install -C $(SGX_ELF)/seal $(BUILD)/tests/seal.elf

HOST_SUITES += test-channel

test-channel: setup
	$(call cargo_tls_client,test) --package attested-channel --lib

setup-sgx: setup
	@scripts/setup libunwind sgx-tools

compile-samples: setup-sgx
	$(call cargo_sgx,build,samples) $(ONLY_ENCLAVES)

compile-test-enclave: setup-sgx
	$(call cargo_sgx,build,tests/enclave)

# Cargo decides whether these change. The empty recipes make make look at them again.
$(addprefix $(SGX_ELF)/,$(notdir $(SAMPLES))): compile-samples ;
$(SGX_ELF)/$(notdir $(TEST_ENCLAVE)): compile-test-enclave ;

$(SAMPLES:=.sgxs): $(BUILD)/samples/%.sgxs: $(SGX_ELF)/%
$(TEST_ENCLAVE).sgxs: $(BUILD)/tests/%.sgxs: $(SGX_ELF)/%
SIZES = --heap-size 0x100000 --stack-size 0x10000 --threads 8
$(BUILD)/samples/attested-tls.sgxs: SIZES = --heap-size 0x80000 --stack-size 0x40000
$(ENCLAVES:=.sgxs): mk/samples.mk
	@mkdir -p $(@D)
	$(SGX_TOOLS)/ftxsgx-elf2sgxs $(filter $(SGX_ELF)/%,$^) --output $@ $(SIZES)

$(ENCLAVES:=.sig): %.sig: %.sgxs $(SIGNING_KEY)
	$(SGX_TOOLS)/sgxs-sign --key $(SIGNING_KEY) $< $@

# SGX wants RSA-3072 with exponent 3.
$(SIGNING_KEY):
	@mkdir -p $(@D)
	openssl genrsa -3 -out $@ 3072

lint-enclaves: setup-sgx setup-lint
	cargo fmt --manifest-path samples/Cargo.toml --all --check
	cargo fmt --manifest-path tests/enclave/Cargo.toml --check
	$(call cargo_sgx,clippy,samples) $(ONLY_ENCLAVES) -- -D warnings
	$(call cargo_tls_client,clippy) -- -D warnings
	shellcheck samples/demo samples/key-transfer/configure
	$(call cargo_sgx,clippy,tests/enclave) -- -D warnings
