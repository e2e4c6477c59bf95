# The sample enclaves: compiled, converted to SGXS and signed, with Fortanix's stock tools.

SAMPLES := hello tcp-echo
SGX_TOOLS := $(CACHE)/sgx-tools/bin
SGX_TARGET := x86_64-fortanix-unknown-sgx
SIGNING_KEY := $(BUILD)/samples/signing-key.pem

# $(call cargo_sgx,COMMAND,WORKSPACE): runs cargo on a workspace of enclaves.
cargo_sgx = CARGO_TARGET_X86_64_FORTANIX_UNKNOWN_SGX_RUSTFLAGS='-L $(CACHE)/libunwind' \
	$(CARGO_STD) $1 --locked --release --manifest-path $2/Cargo.toml --target-dir $(TARGET_DIR)/sgx \
	--target $(SGX_TARGET) -Zbuild-std=std,panic_unwind
SGX_ELF := $(TARGET_DIR)/sgx/$(SGX_TARGET)/release

.PHONY: samples compile-samples setup-sgx lint-samples

samples: compile-samples $(SAMPLES:%=$(BUILD)/samples/%.sig) ## Build and sign the sample enclaves
	@mkdir -p $(BUILD)/bin
	ln -sf $(SGX_TOOLS)/ftxsgx-runner $(BUILD)/bin/ftxsgx-runner

setup-sgx: setup
	@scripts/setup libunwind sgx-tools

compile-samples: setup-sgx
	$(call cargo_sgx,build,samples)

# Cargo decides whether these change; the empty recipe makes make look at them again.
$(SAMPLES:%=$(SGX_ELF)/%): compile-samples ;

.PRECIOUS: $(BUILD)/samples/%.sgxs
$(BUILD)/samples/%.sgxs: $(SGX_ELF)/% mk/samples.mk
	@mkdir -p $(@D)
	$(SGX_TOOLS)/ftxsgx-elf2sgxs $< --heap-size 0x100000 --stack-size 0x20000 --threads 8 --output $@

$(BUILD)/samples/%.sig: $(BUILD)/samples/%.sgxs $(SIGNING_KEY)
	$(SGX_TOOLS)/sgxs-sign --key $(SIGNING_KEY) $< $@

# SGX wants RSA-3072 with exponent 3.
$(SIGNING_KEY):
	@mkdir -p $(@D)
	openssl genpkey -quiet -algorithm RSA -pkeyopt rsa_keygen_bits:3072 -pkeyopt rsa_keygen_pubexp:3 -out $@

lint-samples: setup-sgx
	cargo fmt --manifest-path samples/Cargo.toml --all --check
	$(call cargo_sgx,clippy,samples) -- -D warnings
