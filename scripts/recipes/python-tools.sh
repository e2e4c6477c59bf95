# shellcheck shell=bash
# An environment with the linter and the type checker for Python. Run them as bin/python -m NAME.

inputs() { python3 --version; }

build() {
    say "installing ruff and mypy into $CACHE/python-tools"
    python3 -m venv "$1"
    "$1/bin/python" -m pip install --quiet --disable-pip-version-check ruff==0.17.8 mypy==2.5.0
}
