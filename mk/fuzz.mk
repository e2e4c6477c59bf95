# Fuzzing with cargo-fuzz. The corpus grows in build/fuzz/corpus, and findings go beside it.

FUZZERS := requests leaves core_protocol sigstruct verifier
FUZZ_SECONDS := 600
FUZZ := $(abspath $(BUILD))/fuzz
FUZZ_OUT = $(TARGET_DIR)/fuzz/$(shell rustc --print host-tuple)/release

.PHONY: fuzz fuzzers $(FUZZERS:%=fuzz-%)

fuzz: $(FUZZERS:%=fuzz-%) ## Run each fuzzer for FUZZ_SECONDS; fuzz-NAME runs one

# All the code under test forbids `unsafe`, so a sanitizer would only slow it down.
fuzzers: setup
	@scripts/setup cargo-fuzz
	$(CACHE)/cargo-fuzz/bin/cargo-fuzz build --sanitizer none --debug-assertions --release \
		--codegen-units 16 --features libfuzzer --target-dir $(TARGET_DIR)/fuzz

$(FUZZERS:%=fuzz-%): fuzz-%: fuzzers
	FUZZ_CORPUS=$(FUZZ)/corpus/$* $(FUZZ_OUT)/$* \
		-max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=60 -print_final_stats=1 \
		-artifact_prefix=$(FUZZ)/$*- $(FUZZ)/corpus/$* $(if $(filter verifier,$*),$(NESTEDSGX_TEST_DATA))
