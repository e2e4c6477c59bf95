# shellcheck shell=bash
# OVMF from Debian testing, which can run under an SVSM and reads the IGVM memory map:
# OVMF.fd and version.

build() {
    say "downloading OVMF into $CACHE/ovmf"
    apt_use testing
    download ovmf-generic
    unpack_downloads "$WORK/root"
    cp "$WORK/root/usr/share/ovmf/OVMF.fd" "$1/"
    downloaded_version ovmf-generic >"$1/version"
}
