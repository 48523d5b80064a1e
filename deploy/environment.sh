# Sourced by demo.sh, test.sh and .ci/run.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Put the checkout, with these extras, in a virtual environment, and that first on PATH.
use_environment() {
    local venv=${FUNDUSBOX_VENV:-$root/.venv} stamp
    stamp="$venv/installed-$1"
    if [ ! -x "$venv/bin/pip" ]; then
        python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { echo "fundusbox needs Python 3.11 or newer." >&2; exit 1; }
        python3 -m venv "$venv"
    fi
    if ! cmp -s "$root/pyproject.toml" "$stamp"; then
        echo "Installing into $venv. The first time, this takes a minute or two." >&2
        "$venv/bin/pip" install --quiet --editable "${root}[$1]" >&2
        cp "$root/pyproject.toml" "$stamp"
    fi
    export PATH="$venv/bin:$PATH"
}
