# Sourced by demo.sh, test.sh and .ci/run.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Put the checkout, with these extras, in a virtual environment, and that first on PATH.
use_environment() {
    local venv=${FUNDUSBOX_VENV:-$root/.venv} python stamp
    python=python$(cat "$root/.python-version") stamp="$venv/installed-$1"
    if [ ! -x "$venv/bin/pip" ]; then
        command -v "$python" >/dev/null || { echo "fundusbox needs $python on PATH; see docs/install.md." >&2; exit 1; }
        "$python" -m venv "$venv"
    fi
    [ -x "$venv/bin/$python" ] || { echo "$venv was not made with $python. Remove it, and run this again." >&2; exit 1; }
    if ! cmp -s "$root/pyproject.toml" "$stamp"; then
        echo "Installing into $venv. The first time, this takes a minute or two." >&2
        "$venv/bin/pip" install --quiet --editable "${root}[$1]" >&2
        cp "$root/pyproject.toml" "$stamp"
    fi
    export PATH="$venv/bin:$PATH"
}
