# `make help` lists the targets; docs/reference/building.md explains them.

BUILD := build
LIB := $(BUILD)/lib/nestedsgx
CACHE := $(abspath $(or $(NESTEDSGX_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nestedsgx))
TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
export NESTEDSGX_CACHE := $(CACHE)
export CARGO_TARGET_DIR := $(TARGET_DIR)

# Name your own of these on the command line, and Debian's is not downloaded.
QEMU := $(CACHE)/trixie-qemu/bin/qemu-system-x86_64
OVMF := $(CACHE)/ovmf/OVMF.fd
OVMF_VERSION = $(if $(call cached,$(OVMF)),$(file <$(CACHE)/ovmf/version),unknown)
KERNEL := $(CACHE)/kernel/vmlinuz
KERNEL_MODULES := $(CACHE)/kernel/modules
KERNEL_BUILD := $(if $(filter $(CACHE)/%,$(KERNEL_MODULES)),$(CACHE)/kernel,$(KERNEL_MODULES))/build
LINUX_SOURCE := $(CACHE)/linux-source

# The folders of the cache that hold the paths $1.
cached = $(sort $(foreach path,$(filter $(CACHE)/%,$1),$(firstword $(subst /, ,$(path:$(CACHE)/%=%)))))

# With an empty value, the image with the vTPM is not built. That is the default for a build that
# takes nothing else from Debian either.
TPM_LIBRARIES := $(if $(call cached,$(QEMU) $(OVMF) $(KERNEL)),$(CACHE)/tpm-libraries)

ifneq ($(call cached,$(KERNEL)),$(call cached,$(KERNEL_MODULES)))
$(error KERNEL and KERNEL_MODULES go together: name both or neither)
endif

# Cargo and kbuild run their own jobs in parallel, and set-up must come before them.
.NOTPARALLEL:
.DELETE_ON_ERROR:
MAKEFLAGS += --no-print-directory

.PHONY: all setup setup-sgx setup-signer setup-linux-source setup-lint setup-dist clean help

all: setup cli verifier template bare-metal driver samples sdk-samples manuals notices ## Build everything into build/ (the default)

setup: ## Install Debian packages and fill the cache; other targets do this as needed
	@scripts/setup build-packages rust-src $(call cached,$(QEMU) $(OVMF) $(KERNEL) $(TPM_LIBRARIES))

setup-sgx: setup
	@scripts/setup libunwind sgx-tools

setup-signer: setup
	@scripts/setup sgxs-sign

setup-linux-source:
	@$(if $(call cached,$(LINUX_SOURCE)),scripts/setup linux-source)

setup-lint setup-dist: setup-%:
	@scripts/setup $*-packages

clean: ## Remove what was built, but not the cache
	rm -rf $(BUILD)
	cargo clean

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.* ## \(.*\)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 20

# Each file uses only the variables of those before it.
include mk/tools.mk
include mk/product.mk
include mk/samples.mk
include mk/demo.mk
include mk/dist.mk
include mk/bench.mk
include mk/fixtures.mk
include mk/test.mk
include mk/lint.mk
