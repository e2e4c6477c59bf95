# shellcheck shell=bash
# Debian's generic 6.12 kernel: vmlinuz, release, modules/ (as in /lib/modules/RELEASE),
# and build/ for `make -C`.

build() {
    local debian meta=amd64 image headers common kbuild release
    debian=$(debian_release)
    [[ $debian != bookworm ]] || meta=6.12-amd64
    say "downloading Linux into $CACHE/kernel"
    apt_use "$debian" "$debian-security"
    image=$(dependency_of "linux-image-$meta" 'linux-image-6.*')
    release=${image#linux-image-}
    headers=linux-headers-$release
    common=$(dependency_of "$headers" 'linux-headers-.*-common')
    kbuild=$(dependency_of "$headers" 'linux-kbuild-.*')
    download "$image" "$headers" "$common" "$kbuild"
    unpack_downloads "$1"

    cd "$1" || return
    echo "$release" >release
    ln -s "boot/vmlinuz-$release" vmlinuz
    ln -s "usr/src/$headers" build
    [[ -d lib ]] || ln -s usr/lib lib
    ln -s "lib/modules/$release" modules
    PATH=$PATH:/usr/sbin:/sbin depmod --basedir . "$release"

    # The headers expect to be in /usr/src. Without vmlinux, kbuild skips the modules' BTF,
    # and so needs no pahole.
    sed -i "s|/usr/src/|$CACHE/kernel/usr/src/|" build/Makefile
    rm -f build/vmlinux
}
