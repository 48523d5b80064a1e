#!/usr/bin/env bash
# deploy/test.sh [PYTEST_ARGS]: set up, and run the tests.
set -euo pipefail
. "$(dirname "$0")/environment.sh"
use_environment test
cd "$root"
exec python -m pytest --numprocesses auto --maxprocesses 4 "$@"
