# What runs on bare metal: the monitor's image, the emulator and the emulator's test image.

FIRMWARE_FLAGS := --locked --profile firmware --target x86_64-unknown-none -Zbuild-std=core,alloc
FIRMWARE_OUT := $(TARGET_DIR)/x86_64-unknown-none/firmware
PACK := cargo run --quiet --locked --package svsm-pack --

SIMD_FLAGS := --locked --profile firmware --package svsm-simd -Zbuild-std=core \
	-Zjson-target-spec --target svsm/simd/x86_64-simd-none.json
SIMD_OUT := $(TARGET_DIR)/x86_64-simd-none/firmware
export SVSM_SIMD_OBJECT := $(SIMD_OUT)/simd.o

.PHONY: firmware simd test-firmware lint-firmware

# One object that exports nothing else: its memcpy must not replace the monitor's.
simd: setup
	$(CARGO_STD) rustc $(SIMD_FLAGS) --crate-type staticlib
	ld -r --gc-sections $(addprefix --undefined simd_,sha256 encrypt decrypt) \
		-o $(SVSM_SIMD_OBJECT).new $(SIMD_OUT)/libsvsm_simd.a
	objcopy --wildcard --keep-global-symbol 'simd_*' $(SVSM_SIMD_OBJECT).new
	install -C $(SVSM_SIMD_OBJECT).new $(SVSM_SIMD_OBJECT)

# The emulator has no heap, so Cargo must not merge its features with the monitor's.
# Each file is replaced in one step, so that a VM which is starting never reads half of one.
firmware: simd
	$(CARGO_STD) build $(FIRMWARE_FLAGS) --package svsm
	$(CARGO_STD) build $(FIRMWARE_FLAGS) --package snp-emulator
	@mkdir -p $(LIB)
	$(PACK) "$(FIRMWARE_OUT)/svsm" --ovmf "$(OVMF)" --ovmf-version "$(OVMF_VERSION)" --output $(LIB)/nestedsgx.igvm.new
	objcopy --output-target binary "$(FIRMWARE_OUT)/snp-emulator" $(LIB)/snp-emulator.rom.new
	@mv $(LIB)/nestedsgx.igvm.new $(LIB)/nestedsgx.igvm
	@mv $(LIB)/snp-emulator.rom.new $(LIB)/snp-emulator.rom

test-firmware:
	$(CARGO_STD) build $(FIRMWARE_FLAGS) --package snp-probe
	@mkdir -p $(BUILD)/tests
	$(PACK) "$(FIRMWARE_OUT)/snp-probe" --output $(BUILD)/tests/probe.igvm

lint-firmware:
	$(CARGO_STD) clippy $(FIRMWARE_FLAGS) $(addprefix --package ,svsm svsm-machine snp-probe) -- -D warnings
	$(CARGO_STD) clippy $(FIRMWARE_FLAGS) --package snp-emulator -- -D warnings
