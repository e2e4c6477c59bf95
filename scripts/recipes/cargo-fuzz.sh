# shellcheck shell=bash
# bin/cargo-fuzz, for `make fuzz`.

build() {
    say "building cargo-fuzz into $CACHE/cargo-fuzz (once)"
    export CARGO_TARGET_DIR=$WORK/target CARGO_PROFILE_DEV_DEBUG=false RUSTUP_TOOLCHAIN=$RUST_VERSION
    PATH=$PATH:$1/bin # Or cargo advises adding it.
    cargo install --quiet --debug --locked --no-track --root "$1" cargo-fuzz@0.13.2
}
