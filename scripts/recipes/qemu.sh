# shellcheck shell=bash
# QEMU 10, with the libraries that this machine lacks: bin/qemu-system-x86_64.

build() {
    local release suites packages=(qemu-system-x86 qemu-system-common qemu-system-data seabios)
    release=$(debian_release)
    suites=("$release" "$release-security")
    if [[ $release == bookworm ]]; then
        suites+=(bookworm-backports)
        packages=("${packages[@]/%//bookworm-backports}")
    fi
    say "downloading QEMU into $CACHE/qemu"
    apt_use "${suites[@]}"
    private_apt apt-get -qq install --download-only --reinstall "${packages[@]}" >/dev/null
    unpack_downloads "$1"

    mkdir -p "$1/bin"
    cat >"$1/bin/qemu-system-x86_64" <<'WRAPPER'
#!/bin/sh
root=$(dirname "$(readlink -f "$0")")/..
export LD_LIBRARY_PATH="$root/usr/lib/x86_64-linux-gnu:$root/lib/x86_64-linux-gnu"
export QEMU_MODULE_DIR="$root/usr/lib/x86_64-linux-gnu/qemu"
exec "$root/usr/bin/qemu-system-x86_64" -L "$root/usr/share/qemu" -L "$root/usr/share/seabios" "$@"
WRAPPER
    chmod +x "$1/bin/qemu-system-x86_64"
    "$1/bin/qemu-system-x86_64" --version >/dev/null
}
