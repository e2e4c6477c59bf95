# The Linux module, and the test programs that run in the guest.

ABI_HEADER := sgx-protocol/abi/include/nestedsgx_abi.h
DRIVER_SOURCES := $(wildcard nestedsgx-driver/*) $(ABI_HEADER)
EPC_READER_SOURCES := $(wildcard tests/guest/epc-reader/*)
CASES_SOURCES := $(wildcard tests/guest/driver-cases/*)
SELFTESTS := $(BUILD)/tests/sgx-selftests

# $(call kbuild,FOLDER,SOURCES,ARGUMENTS): kbuild writes beside the sources, so it gets links to
# them. BTF would need pahole and the kernel's own image.
define kbuild
	@mkdir -p $(BUILD)/obj/$1 && ln -sf $(abspath $2) $(BUILD)/obj/$1
	$(MAKE) -s -j$(shell nproc) -C $(KERNEL_BUILD) M=$(abspath $(BUILD)/obj/$1) CONFIG_DEBUG_INFO_BTF_MODULES= $3 modules
endef

KBUILD_LINT := W=1 KCFLAGS=-Werror C=2 CF=-Wsparse-error

.PHONY: driver guest-tests lint-driver

driver: ## Build the Linux module
	$(call kbuild,driver,$(DRIVER_SOURCES))
	strip --strip-debug -o $(BUILD)/obj/driver/stripped.ko $(BUILD)/obj/driver/nestedsgx.ko
	install -C -D -m 644 $(BUILD)/obj/driver/stripped.ko $(LIB)/nestedsgx.ko

guest-tests: $(BUILD)/tests/driver-cases
	$(call kbuild,epc-reader,$(EPC_READER_SOURCES))
	install -C -m 644 $(BUILD)/obj/epc-reader/epc_reader.ko $(BUILD)/tests
	@mkdir -p $(SELFTESTS)
	$(MAKE) -s -C $(LINUX_SOURCE)/tools/testing/selftests/sgx OUTPUT=$(abspath $(SELFTESTS))
	@# That Makefile builds nothing, and succeeds, if its check of the compiler fails.
	@test -x $(SELFTESTS)/test_sgx

$(BUILD)/tests/driver-cases: $(CASES_SOURCES) $(ABI_HEADER) $(BUILD)/tests/signing-key.pem
	$(CC) -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -pthread -I$(dir $(ABI_HEADER)) -Wa,-I$(@D) \
		-o $@ $(filter %.c %.S,$^) -lcrypto -ldl

$(BUILD)/tests/signing-key.pem:
	@mkdir -p $(@D)
	openssl genpkey -quiet -algorithm RSA -pkeyopt rsa_keygen_bits:3072 -pkeyopt rsa_keygen_pubexp:3 -out $@

lint-driver: setup-lint
	$(call kbuild,lint-driver,$(DRIVER_SOURCES),$(KBUILD_LINT))
	$(call kbuild,lint-epc-reader,$(EPC_READER_SOURCES),$(KBUILD_LINT))
