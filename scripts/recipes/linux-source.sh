# shellcheck shell=bash
# The parts of Linux's source that tools/testing/selftests/sgx is built from.

build() {
    local debian
    debian=$(debian_release)
    say "downloading Linux's SGX selftests into $CACHE/linux-source"
    apt_use "$debian" "$debian-security"
    download linux-source-6.12
    unpack_downloads "$WORK/root"
    tar --extract --file "$WORK/root/usr/src/linux-source-6.12.tar.xz" --directory "$1" \
        --use-compress-program 'xz --threads=0' --strip-components 1 --no-same-owner \
        --wildcards --no-wildcards-match-slash \
        '*/arch/x86/include' '*/include/uapi' '*/scripts/subarch.include' \
        '*/tools/arch/x86' '*/tools/include' '*/tools/scripts' \
        '*/tools/testing/selftests/sgx' '*/tools/testing/selftests/x86' \
        '*/tools/testing/selftests/kselftest*' '*/tools/testing/selftests/lib.mk'
}
