#!/usr/bin/env bash
# deploy/demo.sh [FOLDER]: a hub and an appliance on loopback, printing each verdict as it arrives over MQTT.
set -euo pipefail
. "$(dirname "$0")/environment.sh"
use_environment demo
exec python "$root/deploy/demo.py" "$@"
