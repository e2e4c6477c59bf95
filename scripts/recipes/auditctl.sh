# shellcheck shell=bash
# The tool that sets Linux's audit rules: bin/auditctl. Installing Debian's package would start auditd.

build() {
    say "downloading auditctl into $CACHE/auditctl"
    apt_use "$(debian_release)"
    download auditd "$(dependency_of auditd 'libauparse.*')" libaudit1
    unpack_downloads "$WORK/root"
    install -D -t "$1/libexec" "$(find "$WORK/root" -path '*bin/auditctl')"
    find "$WORK/root" -name 'libau*.so.*' -exec cp -P -t "$1/libexec" {} +
    mkdir "$1/bin"
    # shellcheck disable=SC2016 # The script expands it.
    printf '#!/bin/sh\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$CACHE/auditctl/libexec"{,/auditctl} >"$1/bin/auditctl"
    chmod +x "$1/bin/auditctl"
}
