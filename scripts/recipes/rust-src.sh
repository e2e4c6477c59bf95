# shellcheck shell=bash
# The source of Rust's standard library, for -Zbuild-std: library/ and src/llvm-project/libunwind.

inputs() { echo "$RUST_VERSION"; }

build() {
    local prefix
    cd "$SCRIPTS" || return
    prefix=$(rustc --print sysroot)
    if [[ ! -d $prefix/lib/rustlib/src/rust/library ]]; then
        if command -v micromamba >/dev/null; then
            say "downloading rust-src $RUST_VERSION from conda-forge into $CACHE/rust-src"
            prefix=$WORK/conda
            micromamba create --quiet --yes --root-prefix "$WORK/mamba" --prefix "$prefix" \
                --override-channels --channel conda-forge --no-deps "rust-src=$RUST_VERSION" >/dev/null
        else
            command -v rustup >/dev/null || die "rust-src is needed: install rustup or micromamba"
            say "adding rustup's component rust-src"
            rustup component add rust-src
        fi
    fi
    cp -RL "$prefix/lib/rustlib/src/rust/." "$1"
}
