# shellcheck shell=bash
# Debian's copyright file for OVMF, which is installed with the image: copyright.

inputs() { cat "$CACHE/ovmf/version"; }

build() {
    say "downloading OVMF's copyright file into $CACHE/ovmf-copyright"
    apt_use testing
    download ovmf-generic
    unpack_downloads "$WORK/root"
    cp "$WORK/root/usr/share/doc/ovmf-generic/copyright" "$1/"
}
