# shellcheck shell=bash
# Fortanix's published signer, unchanged: bin/sgxs-sign. The tests' bin/sgx-detect is of the same
# package, and takes a few seconds more here, where it would take a minute on its own.

build() {
    say "building Fortanix's signer into $CACHE/sgxs-sign (a few minutes, once)"
    # Cargo compiles what all commands of the package depend on, an HTTP client included. The signer
    # spends its time in its own code, in the crate sgxs and in the machine's OpenSSL.
    install_crate "$1" sgxs-tools@0.10.0 --bin sgxs-sign --bin sgx-detect \
        --config 'profile.release.package."*".opt-level=0' --config profile.release.package.sgxs.opt-level=3
}
