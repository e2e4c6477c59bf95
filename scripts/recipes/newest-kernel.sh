# shellcheck shell=bash
# The newest generic kernel that Debian packages, laid out like `kernel`. Its kbuild and its
# compiler may be too new for this machine, so they come with their own libraries.

# Prints the suite that has it. Backports can be ahead of unstable.
newest_suite() {
    local suite version newest=0 choice
    for suite in stable-backports unstable; do
        apt_use "$suite"
        version=$(private_apt apt-cache show linux-headers-amd64 2>/dev/null | sed -n 's/^Version: //p' |
            sort --version-sort | tail -n 1) || continue
        if dpkg --compare-versions "$version" gt "$newest"; then
            newest=$version choice=$suite
        fi
    done
    echo "${choice:?the mirror has no linux-headers-amd64}"
}

# use_own_libraries ROOT FOLDER...: puts a script in the place of each program in the folders,
# which runs it on the C library in ROOT. They keep their names, by which they find each other.
use_own_libraries() {
    local libraries=$1/usr/lib/x86_64-linux-gnu program
    find "${@:2}" -type f -executable ! -name '*.so*' -print0 | while IFS= read -r -d '' program; do
        cmp --silent --bytes 4 "$program" <(printf '\177ELF') || continue
        mv "$program" "$program.so"
        # shellcheck disable=SC2016 # The script expands these.
        printf '#!/bin/sh\nexec %q --library-path %q --argv0 "$0" %q "$@"\n' \
            "$libraries/ld-linux-x86-64.so.2" "$libraries" "$1/$program.so" >"$program"
        chmod +x "$program"
    done
}

build() {
    local home=$CACHE/newest-kernel suite headers release common kbuild compiler
    say "downloading Debian's newest Linux and its compiler into $home"
    suite=$(newest_suite)
    apt_use stable "$suite"
    headers=$(dependency_of "linux-headers-amd64/$suite" 'linux-headers-.*')
    release=${headers#linux-headers-}
    common=$(dependency_of "$headers" 'linux-headers-.*-common')
    kbuild=$(dependency_of "$headers" 'linux-kbuild-.*')
    compiler=$(dependency_of "$headers" 'gcc-.*')
    # With no list of what is installed, apt fetches all that they depend on.
    private_apt apt-get -qq -o Dir::State::status=/dev/null install --download-only \
        "$compiler" "$(dependency_of "$kbuild" 'libelf.*')" >/dev/null
    download "linux-"{base,binary,modules}"-$release" "$headers" "$common" "$kbuild"
    unpack_downloads "$1"

    cd "$1" || return
    echo "$release" >release
    ln -s usr/lib lib
    ln -s "lib/modules/$release" modules
    ln -s modules/vmlinuz vmlinuz
    ln -s "usr/src/$headers" build
    PATH=$PATH:/usr/sbin:/sbin depmod --basedir . "$release"

    use_own_libraries "$home" usr/bin usr/libexec "usr/lib/$kbuild"
    sed -i "s|/usr/src/|$home/usr/src/|" build/Makefile
    # -B makes gcc use the assembler that came with it.
    # shellcheck disable=SC2016 # make expands it.
    sed -i -e "s|CROSS_COMPILE = |&$home/usr/bin/|" -e '/^CC = /s|$| -B$(CROSS_COMPILE)|' build/.kernelvariables
    # Modules get no BTF here, so kbuild need not warn that pahole is missing.
    # shellcheck disable=SC2016 # make expands it.
    echo 'override PAHOLE_VERSION = $(CONFIG_PAHOLE_VERSION)' >>build/.kernelvariables
    rm -f build/vmlinux
}
