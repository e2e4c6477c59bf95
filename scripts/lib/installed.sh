# shellcheck shell=bash
# What must be installed on the machine itself.

# shellcheck disable=SC2034 # Used by scripts/setup.
BUILD_PACKAGES=(
    build-essential ca-certificates
    cpio kmod xz-utils                      # the guest's modules and initramfs
    libelf1                                 # kbuild's objtool
    libssl-dev openssl                      # signing enclaves; Linux's SGX selftests
    pkg-config protobuf-compiler            # Fortanix's tools
    debian-archive-keyring
)
# shellcheck disable=SC2034 # Used by scripts/setup.
LINT_PACKAGES=(python3-venv shellcheck sparse)
# shellcheck disable=SC2034 # Used by scripts/setup.
TEST_PACKAGES=(
    gdb mount                               # debugging an enclave; swap in the guest
    python3-venv                            # the verifier's Python package
    iproute2 openssh-client curl            # a guest on a bridge; the guide to operating one
    tpm2-tools swtpm                        # the vTPM's users; a host that offers another TPM
    mmdebstrap uidmap                       # a new Debian root, for any user
)
# shellcheck disable=SC2034 # Used by scripts/setup.
DIST_PACKAGES=(debhelper dh-dkms)

# Prints those of the named packages that are neither installed nor provided by one that is.
missing_packages() {
    local installed package
    # shellcheck disable=SC2016 # dpkg-query expands these.
    installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package} ${Provides} \n' |
        sed -n 's/^installed//p' | tr , ' ')
    for package; do
        [[ $installed == *" $package "* ]] || echo "$package"
    done
}

require_packages() (
    if ! command -v dpkg-query >/dev/null; then
        say "assuming that the equivalents of these Debian packages are installed: $*"
        return
    fi
    [[ -n $(missing_packages "$@") ]] || return 0
    lock packages
    local missing as_root=()
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]} > 0)) || return 0

    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "installing Debian packages${as_root:+ with sudo}: ${missing[*]}"
    # An unrelated source that is down need not stop us; the install says if one of ours is.
    "${as_root[@]}" apt-get -qq update || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
        install --no-install-recommends "${missing[@]}" >/dev/null
)

# With rustup, rust-toolchain.toml selects the version; without it, we can only check.
require_rust() {
    cd "$SCRIPTS" || return
    [[ $(RUSTUP_AUTO_INSTALL=0 rustc --version 2>/dev/null) != "rustc $RUST_VERSION "* ]] || return 0
    command -v rustup >/dev/null ||
        die "Rust $RUST_VERSION is needed: install rustup (https://rustup.rs) and try again"
    say "installing Rust $RUST_VERSION with rustup"
    rustup toolchain install "$RUST_VERSION" --profile minimal --component clippy,rustfmt,rust-src
}
