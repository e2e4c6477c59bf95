# The Linux module, and the test programs that run in the guest.

ABI_HEADER := sgx-protocol/abi/include/nestedsgx_abi.h
DRIVER_SOURCES := $(wildcard nestedsgx-driver/*) $(ABI_HEADER)
EPC_READER_SOURCES := $(wildcard tests/guest/epc-reader/*) nestedsgx-driver/compat.h
BACKING_STORE_SOURCES := $(wildcard tests/guest/backing-store/* nestedsgx-driver/*.h) $(ABI_HEADER)
CASES_SOURCES := $(wildcard tests/guest/driver-cases/*) tests/guest/backing-store/backing_store.h
DEBUGGEE_SOURCES := tests/guest/debuggee/debuggee.c $(wildcard tests/guest/driver-cases/*.[hS]) \
	$(addprefix tests/guest/driver-cases/,main.c load.c call.c)
CASES_CC = $(CC) -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -pthread -Wa,-I$(@D) \
	$(addprefix -I,$(dir $(ABI_HEADER)) tests/guest/driver-cases tests/guest/backing-store)
SOAK_CYCLES := 10000
SELFTESTS := $(BUILD)/tests/sgx-selftests

# $(call kbuild,FOLDER,SOURCES,ARGUMENTS): kbuild writes beside the sources, so it gets links to
# them. BTF would need pahole and the kernel's own image.
define kbuild
	@mkdir -p $(BUILD)/obj/$1 && ln -sf $(abspath $2) $(BUILD)/obj/$1
	$(MAKE) -s -j$(shell nproc) -C $(KERNEL_BUILD) M=$(abspath $(BUILD)/obj/$1) CONFIG_DEBUG_INFO_BTF_MODULES= $3 modules
endef

KBUILD_LINT := W=1 KCFLAGS=-Werror C=2 CF=-Wsparse-error

.PHONY: driver guest-tests driver-tests sgx-selftests soak lint-driver

driver: ## Build the Linux module
	$(call kbuild,driver,$(DRIVER_SOURCES))
	strip --strip-debug -o $(BUILD)/obj/driver/stripped.ko $(BUILD)/obj/driver/nestedsgx.ko
	install -C -D -m 644 $(BUILD)/obj/driver/stripped.ko $(LIB)/nestedsgx.ko

driver-tests: setup $(addprefix $(BUILD)/tests/,driver-cases debuggee enclave_registers.so)
	@scripts/setup test-packages
	$(call kbuild,backing-store,$(BACKING_STORE_SOURCES))
	install -C -t $(BUILD)/tests $(BUILD)/obj/backing-store/backing_store.ko tests/guest/with-swap
	@# insmod tells a compressed module by its contents.
	install -C -m 644 $(KERNEL_MODULES)/kernel/drivers/block/brd.ko* $(BUILD)/tests/brd.ko

soak: cli firmware driver driver-tests ## Create and destroy SOAK_CYCLES enclaves under load
	SOAK_CYCLES=$(SOAK_CYCLES) $(BUILD)/bin/nestedsgx run --root --cpus 4 --epc 8M \
		--timeout $$((600 + 3 * $(SOAK_CYCLES))) -- $(BUILD)/tests/with-swap $(BUILD)/tests/driver-cases soak

guest-tests: driver-tests sgx-selftests
	$(call kbuild,epc-reader,$(EPC_READER_SOURCES))
	install -C -m 644 $(BUILD)/obj/epc-reader/epc_reader.ko $(BUILD)/tests

sgx-selftests: setup setup-linux-source
	@mkdir -p $(SELFTESTS)
	$(MAKE) -s -C $(LINUX_SOURCE)/tools/testing/selftests/sgx OUTPUT=$(abspath $(SELFTESTS))
	@# That Makefile builds nothing, and succeeds, if its check of the compiler fails.
	@test -x $(SELFTESTS)/test_sgx

$(BUILD)/tests/driver-cases: $(CASES_SOURCES)
$(BUILD)/tests/debuggee: $(DEBUGGEE_SOURCES)
$(BUILD)/tests/driver-cases $(BUILD)/tests/debuggee: $(ABI_HEADER) $(BUILD)/tests/signing-key.pem
	$(CASES_CC) -o $@ $(filter %.c %.S,$^) -lcrypto -ldl

$(BUILD)/tests/enclave_registers.so: tests/guest/debuggee/enclave_registers.c $(DEBUGGEE_SOURCES)
	@mkdir -p $(@D)
	$(CASES_CC) -shared -fPIC -o $@ $< -ldl

$(BUILD)/tests/signing-key.pem:
	@mkdir -p $(@D)
	openssl genpkey -quiet -algorithm RSA -pkeyopt rsa_keygen_bits:3072 -pkeyopt rsa_keygen_pubexp:3 -out $@

lint-driver: setup-lint
	$(call kbuild,lint-driver,$(DRIVER_SOURCES),$(KBUILD_LINT))
	$(call kbuild,lint-epc-reader,$(EPC_READER_SOURCES),$(KBUILD_LINT))
	$(call kbuild,lint-backing-store,$(BACKING_STORE_SOURCES),$(KBUILD_LINT))
	shellcheck tests/guest/with-swap
