# Debian's newest kernel in the place of 6.12. All that depends on it gets a build folder of its own.

NEWEST_KERNEL := $(CACHE)/newest-kernel
ON_NEWEST_KERNEL = BUILD=$(BUILD)/newest-kernel KERNEL=$(NEWEST_KERNEL)/vmlinuz \
	KERNEL_MODULES=$(NEWEST_KERNEL)/modules KERNEL_BUILD=$(NEWEST_KERNEL)/build

.PHONY: newest-kernel test-system-newest test-newest-briefly test-briefly

newest-kernel: ## Build everything for Debian's newest kernel, into build/newest-kernel/
	@$(MAKE) $(ON_NEWEST_KERNEL) all

test-system-newest: ## Run the tests that boot VMs on that kernel; TESTS=WORD selects by name
	@$(MAKE) $(ON_NEWEST_KERNEL) test-system

test-release: test-newest-briefly

test-newest-briefly:
	@$(MAKE) $(ON_NEWEST_KERNEL) test-briefly

test-briefly: cli firmware driver driver-tests sgx-selftests
	cargo test --locked --package system-tests --test system -- --ignored another_kernel
