# What stands in for Intel's software in the guest: the entry library, the DCAP libraries and the
# AESM service. Also the client library and the quoting command beneath and beside them.

SDK := $(LIB)/sdk
CLIENT := sgx-sdk-patches/client
ENTRY := sgx-sdk-patches/entry
STOCK_CLIENTS := --manifest-path sgx-sdk-patches/tests/stock-clients/Cargo.toml
STRICT_CC = $(CC) -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -I$(dir $(ABI_HEADER))

.PHONY: client stock-clients test-entry-library lint-stock-clients

# Naming the command too gives the dependencies the features with which they are built already.
client: setup $(SDK)/libnestedsgx_entry.so ## Build the libraries and services for programs in the guest
	cargo build --locked --release --package nestedsgx \
		$(addprefix --package nestedsgx-,client quote aesm dcap-ql dcap-quoteverify manuals)
	install -C -D -t $(BUILD)/bin $(TARGET_DIR)/release/nestedsgx-quote
	install -C -D -t $(BUILD)/lib $(TARGET_DIR)/release/libnestedsgx_client.so
	install -C -D -m 644 -t $(BUILD)/include $(CLIENT)/include/nestedsgx_client.h
	install -C -t $(LIB) $(TARGET_DIR)/release/nestedsgx-aesm
	for library in libsgx_dcap_ql.so libsgx_dcap_quoteverify.so; do \
		install -C $(TARGET_DIR)/release/$$library $(SDK)/$$library.1 && \
		ln -sf $$library.1 $(SDK)/$$library || exit; \
	done

# `nestedsgx run` needs them.
cli: client

# entry.c says why it must leave the vector registers alone, as lazy binding might not.
$(SDK)/libnestedsgx_entry.so: $(wildcard $(ENTRY)/*.[chS]) $(ABI_HEADER) | setup
	@mkdir -p $(@D)
	$(STRICT_CC) -shared -fPIC -fvisibility=hidden -mgeneral-regs-only \
		-Wl,-z,now,-z,defs,-soname,$(@F) -o $@ $(filter %.c %.S,$^)

guest-tests: $(addprefix $(BUILD)/tests/,client-cases entry-cases dcap-cases) stock-clients

$(BUILD)/tests/client-cases: $(CLIENT)/tests/guest.c $(CLIENT)/include/nestedsgx_client.h $(ABI_HEADER) | client
	@mkdir -p $(@D)
	$(STRICT_CC) -I$(BUILD)/include -o $@ $< -L$(BUILD)/lib -lnestedsgx_client -Wl,-rpath,'$$ORIGIN/../lib'

LINK_ENTRY = -L$(SDK) -Wl,--no-as-needed,-rpath,'$$ORIGIN/../lib/nestedsgx/sdk' -lnestedsgx_entry -ldl

# The driver's tests lend their loader and their runner of cases.
$(BUILD)/tests/entry-cases: $(addprefix $(ENTRY)/tests/,guest.c code.S harness.S harness.h) \
		$(addprefix tests/guest/driver-cases/,main.c load.c case.h enclave.h) \
		$(BUILD)/tests/signing-key.pem | $(SDK)/libnestedsgx_entry.so
	$(STRICT_CC) -pthread -Itests/guest/driver-cases -Wa,-I$(@D) -o $@ $(filter %.c %.S,$^) \
		-lcrypto $(LINK_ENTRY)

$(BUILD)/tests/entry-image: $(ENTRY)/tests/host.c | $(SDK)/libnestedsgx_entry.so
	@mkdir -p $(@D)
	$(STRICT_CC) -o $@ $< $(LINK_ENTRY)

HOST_SUITES += test-entry-library

test-entry-library: $(BUILD)/tests/entry-image
	$<

# An application that brings DCAP libraries of its own, and finds them by its RUNPATH.
DECOYS := $(addprefix $(BUILD)/tests/decoys/,libsgx_dcap_ql.so.1 libsgx_dcap_quoteverify.so.1)

$(DECOYS): sgx-sdk-patches/tests/dcap.c
	@mkdir -p $(@D)
	$(STRICT_CC) -DDECOY -shared -fPIC -Wl,-soname,$(@F) -o $@ $<

$(BUILD)/tests/dcap-cases: sgx-sdk-patches/tests/dcap.c $(DECOYS)
	$(STRICT_CC) -Wl,--no-as-needed,--enable-new-dtags,-rpath,'$$ORIGIN/decoys' -o $@ $^

stock-clients: setup
	cargo build --locked $(STOCK_CLIENTS)
	install -C -D -t $(BUILD)/tests $(TARGET_DIR)/debug/stock-clients

lint-host: lint-stock-clients

lint-stock-clients: setup setup-lint
	cargo fmt $(STOCK_CLIENTS) --check
	cargo clippy --locked $(STOCK_CLIENTS) -- -D warnings

# It sees only the first release's header, which lies beside it.
guest-tests: $(BUILD)/tests/released-ioctls
$(BUILD)/tests/released-ioctls: $(wildcard tests/released/ioctls/*)
	@mkdir -p $(@D)
	$(CC) -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -o $@ $(filter %.c,$^)
