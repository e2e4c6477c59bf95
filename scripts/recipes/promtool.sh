# shellcheck shell=bash
# Prometheus's checker of metrics: usr/bin/promtool. Installing Debian 12's package would start a server.

build() {
    local debian package=promtool
    debian=$(debian_release)
    [[ $debian != bookworm ]] || package=prometheus
    say "downloading promtool into $CACHE/promtool"
    apt_use "$debian"
    download "$package"
    unpack_downloads "$WORK/root"
    install -D "$WORK/root/usr/bin/promtool" "$1/usr/bin/promtool"
}
