# `make help` lists the targets; docs/building.md explains them.

BUILD := build
LIB := $(BUILD)/lib/nestedsgx
CACHE := $(abspath $(or $(NESTEDSGX_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nestedsgx))
TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
export NESTEDSGX_CACHE := $(CACHE)
export CARGO_TARGET_DIR := $(TARGET_DIR)

# Name your own of these on the command line, and Debian's is not downloaded.
QEMU := $(CACHE)/qemu/bin/qemu-system-x86_64
OVMF := $(CACHE)/ovmf/OVMF.fd
OVMF_VERSION = $(if $(call cached,$(OVMF)),$(file <$(CACHE)/ovmf/version),unknown)
KERNEL := $(CACHE)/kernel/vmlinuz
KERNEL_MODULES := $(CACHE)/kernel/modules
KERNEL_BUILD := $(if $(filter $(CACHE)/%,$(KERNEL_MODULES)),$(CACHE)/kernel,$(KERNEL_MODULES))/build
LINUX_SOURCE := $(CACHE)/linux-source

# The folders of the cache that hold the paths $1.
cached = $(sort $(foreach path,$(filter $(CACHE)/%,$1),$(firstword $(subst /, ,$(path:$(CACHE)/%=%)))))

ifneq ($(call cached,$(KERNEL)),$(call cached,$(KERNEL_MODULES)))
$(error KERNEL and KERNEL_MODULES go together: name both or neither)
endif

# Cargo for targets that have no prebuilt standard library. Both variables are internal to Rust's
# tools, which is why rust-toolchain.toml names an exact version.
CARGO_STD := env RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$(CACHE)/rust-src/library cargo
HOST_PACKAGES := --workspace $(addprefix --exclude ,svsm svsm-machine snp-emulator snp-probe)

# Cargo and kbuild run their own jobs in parallel, and set-up must come before them.
.NOTPARALLEL:
.DELETE_ON_ERROR:
MAKEFLAGS += --no-print-directory

.PHONY: all demo setup clean help

all: setup cli firmware driver samples ## Build everything into build/ (the default)

demo: all ## Boot the confidential VM, run SGX programs in it and verify a quote
	@NESTEDSGX_BUILD=$(BUILD) samples/demo $(BUILD)/demo

setup: ## Install host packages and fill the cache; other targets do this as needed
	@scripts/setup build-packages rust-src $(call cached,$(QEMU) $(OVMF) $(KERNEL))

clean: ## Remove what was built, but not the cache
	rm -rf $(BUILD)
	cargo clean

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.* ## \(.*\)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 16

firmware test-firmware lint-firmware driver lint-driver: setup
guest-tests: setup

.PHONY: setup-linux-source
setup-linux-source:
	@$(if $(call cached,$(LINUX_SOURCE)),scripts/setup linux-source)

include mk/cli.mk
include mk/firmware.mk
include mk/driver.mk
include mk/isolation.mk
include mk/versions.mk
include mk/remap.mk
include mk/libraries.mk
include mk/samples.mk
include mk/cargo-runner.mk
include mk/sdks.mk
include mk/check.mk
include mk/newest-kernel.mk
include mk/own-guest.mk
include mk/bench.mk
include mk/workloads.mk
include mk/fuzz.mk
include mk/dist.mk
