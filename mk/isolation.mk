# The module and the program with which the isolation tests play a bad guest kernel and bad enclaves.

BAD_KERNEL_MODULE := $(wildcard tests/guest/bad-kernel/module/* nestedsgx-driver/vectors.*)
BAD_KERNEL_SOURCES := $(wildcard tests/guest/bad-kernel/*.[chS] tests/guest/bad-enclave/*.[chS])
# It borrows the driver's cases' runner and signer, and the benchmark's way to read the counters.
BAD_KERNEL_BORROWED := $(addprefix tests/guest/driver-cases/,main.c load.c) \
	$(wildcard tests/guest/driver-cases/*.h) bench/guest/counters.h

.PHONY: bad-kernel lint-bad-kernel

guest-tests: bad-kernel
lint-driver: lint-bad-kernel
bad-kernel lint-bad-kernel: setup

bad-kernel: $(BUILD)/tests/bad-kernel
	$(call kbuild,bad-kernel,$(BAD_KERNEL_MODULE))
	install -C -m 644 $(BUILD)/obj/bad-kernel/bad_kernel.ko $(BUILD)/tests

$(BUILD)/tests/bad-kernel: $(BAD_KERNEL_SOURCES) $(BAD_KERNEL_BORROWED) $(filter %.h,$(BAD_KERNEL_MODULE)) \
		$(ABI_HEADER) $(BUILD)/tests/signing-key.pem
	$(CC) -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -fno-strict-aliasing -pthread \
		-I$(dir $(ABI_HEADER)) -Itests/guest/driver-cases -Itests/guest/bad-kernel -Wa,-I$(@D) \
		-Ibench/guest -Ibench/trace -o $@ $(filter %.c %.S,$^) -lcrypto

lint-bad-kernel: setup-lint
	$(call kbuild,lint-bad-kernel,$(BAD_KERNEL_MODULE),$(KBUILD_LINT))
