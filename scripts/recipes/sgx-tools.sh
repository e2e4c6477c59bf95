# shellcheck shell=bash
# Fortanix's published tools, unchanged: bin/ftxsgx-runner, bin/ftxsgx-elf2sgxs, bin/sgxs-sign.

build() {
    say "building Fortanix's SGX tools into $CACHE/sgx-tools (a few minutes, once)"
    # Unoptimised code builds in a fraction of the time, and these tools compute little.
    export CARGO_TARGET_DIR=$WORK/target CARGO_PROFILE_DEV_DEBUG=false RUSTUP_TOOLCHAIN=$RUST_VERSION
    local install=(cargo install --quiet --debug --locked --no-track --root "$1")
    PATH=$PATH:$1/bin # Or cargo advises adding it.
    "${install[@]}" fortanix-sgx-tools@0.6.4 --bin ftxsgx-runner --bin ftxsgx-elf2sgxs
    "${install[@]}" sgxs-tools@0.10.0 --bin sgxs-sign
}
