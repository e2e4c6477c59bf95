# The benchmarks: docs/performance.md explains them.

BENCH := $(BUILD)/bench
BENCH_CC = $(CC) -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -Ibench/trace
BENCH_HEADERS := $(wildcard bench/guest/*.h) bench/trace/marks.h
# The microbenchmarks borrow the driver's cases' runner and loader.
MICRO_SOURCES := $(addprefix bench/guest/,calls.c code.S measure.c pages.c timing.c) \
	$(addprefix tests/guest/driver-cases/,main.c load.c)
BENCH_RUN := $(BENCH)/nestedsgx-bench --build $(BUILD)

.PHONY: bench bench-docs bench-profile bench-tools lint-bench

bench: all bench-tools ## Run the benchmarks; BENCHES="GROUP..." selects some
	$(BENCH_RUN) $(BENCHES)

bench-profile: cli firmware driver bench-tools ## Show where the instructions of each kind of call go
	install -C -D $(FIRMWARE_OUT)/svsm $(BUILD)/obj/svsm.elf
	$(BENCH_RUN) --profile $(or $(BENCHES),calls)

bench-docs: bench-tools ## Put the last results of `make bench` into docs/performance.md
	$(BENCH_RUN) --update docs/performance.md

guest-tests: bench-tools
lint: lint-bench

bench-tools: setup $(addprefix $(BENCH)/,micro regions trace.so)
	install -C bench/trace/traced-qemu $(BENCH)
	cargo build --locked --package nestedsgx-bench
	install -C $(TARGET_DIR)/debug/nestedsgx-bench $(BENCH)

$(BENCH)/micro: $(MICRO_SOURCES) $(BENCH_HEADERS) $(wildcard tests/guest/driver-cases/*.h) \
		$(ABI_HEADER) $(BUILD)/tests/signing-key.pem
	@mkdir -p $(@D)
	$(BENCH_CC) -pthread -I$(dir $(ABI_HEADER)) -Itests/guest/driver-cases -Wa,-I$(BUILD)/tests \
		-o $@ $(filter %.c %.S,$^) -lcrypto

$(BENCH)/regions: bench/guest/regions.c $(BENCH_HEADERS)
	@mkdir -p $(@D)
	$(BENCH_CC) -o $@ $<

$(BENCH)/trace.so: bench/trace/trace.c bench/trace/marks.h
	@mkdir -p $(@D)
	$(BENCH_CC) -Wno-unused-parameter -shared -fPIC -o $@ $<

lint-bench: setup-lint
	shellcheck bench/trace/traced-qemu
