# shellcheck shell=bash
# The static libraries of the vTPM, from Debian 13 whatever this machine runs, so that all builds
# have the same: libtpms.a, libcrypto.a, libc.a, `contents` with a line for each, and licences/.

# add RESULT PACKAGE LIBRARY NAME LICENCES
add() {
    cp "$WORK/root/usr/lib/$3" "$1/"
    cp "$WORK/root/usr/share/doc/$2/copyright" "$1/licences/$4"
    echo "$4 $(downloaded_version "$2") sha256:$(sha256sum <"$1/${3##*/}" | cut -d' ' -f1) $5" >>"$1/contents"
}

build() {
    say "downloading libtpms, OpenSSL and musl into $CACHE/tpm-libraries"
    apt_use trixie trixie-security
    download libtpms-dev libssl-dev musl-dev
    unpack_downloads "$WORK/root"
    mkdir "$1/licences"
    add "$1" libtpms-dev x86_64-linux-gnu/libtpms.a libtpms 'BSD-3-Clause AND LicenseRef-TCG'
    add "$1" libssl-dev x86_64-linux-gnu/libcrypto.a openssl Apache-2.0
    add "$1" musl-dev x86_64-linux-musl/libc.a musl MIT
}
