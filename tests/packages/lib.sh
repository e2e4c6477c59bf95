# shellcheck shell=bash
# What the tests of the packages share. The first command that fails ends them all.
set -Eeuo pipefail
shopt -s inherit_errexit
trap 'echo "FAILED at $0:$LINENO: $BASH_COMMAND" >&2' ERR

# The limit on a run of the VM. It is there to end a hang.
export PATIENCE=1500

die() { echo "FAILED: $*" >&2; exit 1; }

# step WHAT: names what is tested next.
step() { echo "packages: $*"; }

# expect EXPECTED ACTUAL
expect() { [[ $2 == "$1" ]] || die "expected '$1', got '$2'"; }

# expect_in WORDS TEXT
expect_in() { [[ $2 == *"$1"* ]] || die "expected '$1' in: $2"; }

# refused WORDS COMMAND...: the command fails, and says WORDS.
refused() {
    local output
    if output=$("${@:2}" 2>&1); then die "it succeeded: ${*:2}"; fi
    expect_in "$1" "$output"
}

# quietly COMMAND...: shows the output only of a failure.
quietly() {
    local output
    output=$("$@" 2>&1) || die "$*: $output"
}

# as USER COMMAND...: runs it with nothing of our environment.
as() {
    env -i PATH=/usr/sbin:/usr/bin /usr/sbin/runuser --user "$1" -- "${@:2}"
}

# expect_hello PREFIX [COMMAND...]: the sample under PREFIX runs, behind COMMAND.
expect_hello() {
    local output
    output=$("${@:2}" "$1/bin/ftxsgx-runner" --signature coresident "$1/share/nestedsgx/samples/hello.sgxs" </dev/null)
    expect_in '4 threads found 9592 primes' "$output"
}
