# shellcheck shell=bash
# libunwind.a for x86_64-fortanix-unknown-sgx, which rust-src holds only as source.

inputs() { echo "$RUST_VERSION"; }

build() {
    provide rust-src
    say "building libunwind for enclaves into $CACHE/libunwind"
    local source=$CACHE/rust-src/src/llvm-project/libunwind
    local flags=(
        -c -w -O2 -fPIC -ffreestanding -fno-stack-protector -fvisibility=hidden -U_FORTIFY_SOURCE
        -DNDEBUG -DRUST_SGX=1 -D_LIBUNWIND_IS_BAREMETAL -D_LIBUNWIND_IS_NATIVE_ONLY
        -I "$source/include"
    )
    cd "$WORK" || return
    gcc "${flags[@]}" -std=c99 -fexceptions \
        "$source"/src/Unwind{Level1,Level1-gcc-ext,RustSgx}.c "$source"/src/UnwindRegisters{Save,Restore}.S
    g++ "${flags[@]}" -std=c++17 -nostdinc++ -fno-exceptions -fno-rtti "$source/src/libunwind.cpp"
    ar rcs "$1/libunwind.a" ./*.o
}
