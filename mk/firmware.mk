# What runs on bare metal: the monitor's image, the emulator and the emulator's test image.

FIRMWARE_FLAGS := --locked --profile firmware --target x86_64-unknown-none -Zbuild-std=core,alloc
FIRMWARE_OUT := $(TARGET_DIR)/x86_64-unknown-none/firmware
PACK := cargo run --quiet --locked --package svsm-pack --
IMAGE := $(LIB)/nestedsgx.igvm

# Nothing of this machine may reach the image: see "Reproducing the image" in docs/attestation.md.
# Cargo watches flags but not wrappers, so a flag holds the wrapper's checksum.
WRAPPER := $(abspath scripts/firmware-rustc)
WRAPPER_FLAG := --cfg=wrapper_$(firstword $(shell cksum $(WRAPPER)))
CARGO_FIRMWARE := env -u RUSTFLAGS -u CARGO_ENCODED_RUSTFLAGS CARGO_INCREMENTAL=0 RUSTC_WRAPPER=$(WRAPPER) \
	$(foreach target,UNKNOWN SIMD,CARGO_TARGET_X86_64_$(target)_NONE_RUSTFLAGS=$(WRAPPER_FLAG)) $(CARGO_STD)
# The toolchain's own linker, so that the machine's decides nothing.
RUST_LLD = $(shell rustc --print target-libdir)/../bin/rust-lld -flavor gnu

SIMD_FLAGS := --locked --profile firmware --package svsm-simd -Zbuild-std=core \
	-Zjson-target-spec --target svsm/simd/x86_64-simd-none.json
SIMD_OUT := $(TARGET_DIR)/x86_64-simd-none/firmware
export SVSM_SIMD_OBJECT := $(SIMD_OUT)/simd.o

.PHONY: firmware image simd test-firmware test-reproducible lint-firmware

# One object that exports nothing else: its memcpy must not replace the monitor's.
simd: setup
	$(CARGO_FIRMWARE) rustc $(SIMD_FLAGS) --crate-type staticlib
	$(RUST_LLD) -r --gc-sections $(addprefix --undefined simd_,sha256 encrypt decrypt) \
		-o $(SVSM_SIMD_OBJECT).new $(SIMD_OUT)/libsvsm_simd.a
	objcopy --wildcard --keep-global-symbol 'simd_*' $(SVSM_SIMD_OBJECT).new
	install -C $(SVSM_SIMD_OBJECT).new $(SVSM_SIMD_OBJECT)

PACK_MONITOR = $(PACK) "$(FIRMWARE_OUT)/svsm" --ovmf "$(OVMF)" --ovmf-version "$(OVMF_VERSION)"

# Each file is replaced in one step, so that a VM which is starting never reads half of one.
image: simd ## Build the IGVM image alone; IMAGE=FILE says where
	$(CARGO_FIRMWARE) build $(FIRMWARE_FLAGS) --package svsm
	@mkdir -p $(dir $(IMAGE))
	$(PACK_MONITOR) --output $(IMAGE).new
	@mv $(IMAGE).new $(IMAGE)

# The emulator has no heap, so Cargo must not merge its features with the monitor's.
firmware: image
	$(CARGO_FIRMWARE) build $(FIRMWARE_FLAGS) --package snp-emulator
	@mkdir -p $(LIB)
	$(PACK_MONITOR) --vmsa-in-ram --output $(LIB)/nestedsgx-vmsa-in-ram.igvm.new
	@mv $(LIB)/nestedsgx-vmsa-in-ram.igvm.new $(LIB)/nestedsgx-vmsa-in-ram.igvm
	objcopy --output-target binary "$(FIRMWARE_OUT)/snp-emulator" $(LIB)/snp-emulator.rom.new
	@mv $(LIB)/snp-emulator.rom.new $(LIB)/snp-emulator.rom

test-release: test-reproducible

# The second build borrows the packer, and the parts of the cache that do not go through the compiler.
test-reproducible: cli image ## Build the image again in another folder, and compare
	tests/reproducible $(IMAGE) PACK=$(TARGET_DIR)/debug/svsm-pack OVMF=$(abspath $(OVMF)) \
		OVMF_VERSION="$(OVMF_VERSION)" $(foreach name,QEMU KERNEL KERNEL_MODULES,$(name)=$($(name)))

test-firmware:
	$(CARGO_FIRMWARE) build $(FIRMWARE_FLAGS) --package snp-probe
	@mkdir -p $(BUILD)/tests
	$(PACK) "$(FIRMWARE_OUT)/snp-probe" --output $(BUILD)/tests/probe.igvm

lint-firmware: setup-lint
	shellcheck tests/reproducible
	$(CARGO_FIRMWARE) clippy $(FIRMWARE_FLAGS) $(addprefix --package ,svsm svsm-machine snp-probe) -- -D warnings
	$(CARGO_FIRMWARE) clippy $(FIRMWARE_FLAGS) --package snp-emulator -- -D warnings
