# How each kind of source is compiled. The other files say what is built with these.

# C

C_FLAGS := -O2 -Wall -Wextra -Werror
# A recipe that links the C and assembly files among its prerequisites. More flags may follow it.
COMPILE = mkdir -p $(@D) && $(CC) $(C_FLAGS) -g -D_GNU_SOURCE -o $@ $(filter %.c %.S,$^)

ABI_HEADER := sgx-protocol/abi/include/nestedsgx_abi.h
WITH_ABI := -I$(dir $(ABI_HEADER))

# The runner of C test cases, with its loader and signer of enclaves. A program that uses it has
# CASE_RUNNER among its prerequisites and WITH_CASE_RUNNER among its flags.
CASES := tests/guest/driver-cases
CASE_RUNNER := $(CASES)/main.c $(CASES)/load.c $(wildcard $(CASES)/*.h) $(ABI_HEADER) \
	$(BUILD)/tests/signing-key.pem
WITH_CASE_RUNNER := -pthread -I$(CASES) $(WITH_ABI) -Wa,-I$(BUILD)/tests -lcrypto

# Linux modules

# $(call kbuild,FOLDER,SOURCES,ARGUMENTS): kbuild writes beside the sources, so it gets links to
# them. BTF would need pahole and the kernel's own image.
define kbuild
	@mkdir -p $(BUILD)/obj/$1 && ln -sf $(abspath $2) $(BUILD)/obj/$1
	$(MAKE) -s -j$(shell nproc) -C $(KERNEL_BUILD) M=$(abspath $(BUILD)/obj/$1) CONFIG_DEBUG_INFO_BTF_MODULES= $3 modules
endef

# Rust

# Cargo for what runs on the host or in the guest. Each build names all these packages, so that their
# dependencies have the same features and are compiled once. --bin and --lib then choose among them.
CARGO_HOST := cargo build --locked --release --package nestedsgx --package svsm-pack \
	$(addprefix --package nestedsgx-,client quote runc aesm capable dcap-ql dcap-quoteprov dcap-quoteverify verify manuals)

# Cargo for -Zbuild-std. rustup has prebuilt standard libraries for the bare-metal and the enclave
# target, but none for svsm-simd's or with the workloads' flags. Building them all from source also
# spares set-up a download for each target. Both variables are internal to Rust's tools, which is
# why rust-toolchain.toml names an exact version.
CARGO_STD := env RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$(CACHE)/rust-src/library cargo

# Rust on bare metal: the monitor, the programs for its compartment, the emulator and the emulator's probe

BARE_METAL_PACKAGES := svsm svsm-machine snp-probe snp-emulator compartment tpm-compartment hostile-compartment
NATIVE_PACKAGES := --workspace $(BARE_METAL_PACKAGES:%=--exclude %) --exclude kernel-loader
BARE_METAL_FLAGS := --locked --profile bare-metal --target x86_64-unknown-none -Zbuild-std=core,alloc
BARE_METAL_OUT := $(TARGET_DIR)/x86_64-unknown-none/bare-metal
LOADER_FLAGS := --locked --profile bare-metal --target x86_64-unknown-uefi -Zbuild-std=core --package kernel-loader
PACK := $(CARGO_HOST) --quiet --bin svsm-pack && $(TARGET_DIR)/release/svsm-pack

# Nothing of this machine may reach the image: see docs/guides/checking-the-monitor.md.
# Cargo watches flags but not wrappers, so a flag holds the wrapper's checksum.
WRAPPER := $(abspath scripts/bare-metal-rustc)
WRAPPER_FLAG := --cfg=wrapper_$(firstword $(shell cksum $(WRAPPER)))
CARGO_BARE_METAL := env -u RUSTFLAGS -u CARGO_ENCODED_RUSTFLAGS CARGO_INCREMENTAL=0 RUSTC_WRAPPER=$(WRAPPER) \
	$(foreach target,UNKNOWN_NONE SIMD_NONE UNKNOWN_UEFI,CARGO_TARGET_X86_64_$(target)_RUSTFLAGS=$(WRAPPER_FLAG)) $(CARGO_STD)
# The toolchain's own linker, so that the machine's decides nothing.
RUST_LLD = $(shell rustc --print target-libdir)/../bin/rust-lld -flavor gnu

# Rust in enclaves: compiled, converted to SGXS with Fortanix's stock tool, and signed

SGX_TOOLS := $(CACHE)/sgx-tools/bin
SGX_TARGET := x86_64-fortanix-unknown-sgx
SGX_ELF := $(TARGET_DIR)/sgx/$(SGX_TARGET)/release
SIGNING_KEY := $(BUILD)/samples/signing-key.pem

# $(call cargo_sgx,COMMAND,WORKSPACE)
cargo_sgx = CARGO_TARGET_X86_64_FORTANIX_UNKNOWN_SGX_RUSTFLAGS='-L $(CACHE)/libunwind' \
	$(CARGO_STD) $1 --locked --release --manifest-path $2/Cargo.toml --target-dir $(TARGET_DIR)/sgx \
	--target $(SGX_TARGET) -Zbuild-std=std,panic_unwind

# A recipe that converts its first prerequisite. An enclave can set ENCLAVE_SIZES for itself.
ENCLAVE_SIZES = --heap-size 0x100000 --stack-size 0x10000 --threads 8
ELF_TO_SGXS = mkdir -p $(@D) && $(SGX_TOOLS)/ftxsgx-elf2sgxs $< --output $@ $(ENCLAVE_SIZES)

%.sig: %.sgxs $(SIGNING_KEY) | command
	$(BUILD)/bin/nestedsgx sign $< --key $(SIGNING_KEY) --svn 0 --output $@ >/dev/null

# SGX wants RSA-3072 with exponent 3.
$(SIGNING_KEY) $(BUILD)/tests/signing-key.pem:
	@mkdir -p $(@D)
	openssl genpkey -quiet -algorithm RSA -pkeyopt rsa_keygen_bits:3072 -pkeyopt rsa_keygen_pubexp:3 -out $@
