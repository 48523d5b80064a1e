#!/usr/bin/env bash
# Installs, upgrades or removes fundusbox on Debian or Ubuntu. Results and configuration are always kept.
set -euo pipefail
umask 022
export DEBIAN_FRONTEND=noninteractive

usage() {
    cat <<'TEXT'
sudo deploy/install.sh [hub] [OPTIONS]

  --kit FOLDER      the folder that `fundusbox-hub enrol` wrote
  --camera FOLDER   where the camera saves (default: /srv/fundus)
  --programme HOST  for the hub: serve that name over TLS, with Mosquitto and PostgreSQL
  --wheels FOLDER   install from this folder of wheels, with no network
  --uninstall       remove the program and its units
TEXT
}
fail() { echo "Error: $*" >&2; exit 1; }

root=$(cd "$(dirname "$0")/.." && pwd)
name=fundusbox extra=dicom file=fundusbox.toml units=(fundusbox.service) kit='' camera='' host='' wheels='' uninstall=''
while [ $# -gt 0 ]; do
    case $1 in
        hub) name=fundusbox-hub extra=hub file=hub.toml units=(fundusbox-hub.service fundusbox-mosquitto.{path,service}) ;;
        --kit) kit=$(realpath -e "${2:?--kit needs a folder}"); shift ;;
        --camera) camera=$(realpath -ms "${2:?--camera needs a folder}"); shift ;;
        --programme) host=${2:?--programme needs a host name}; shift ;;
        --wheels) wheels=$(realpath -e "${2:?--wheels needs a folder}"); shift ;;
        --uninstall) uninstall=yes ;;
        -h | --help) usage; exit ;;
        *) usage >&2; fail "unknown argument $1" ;;
    esac
    shift
done
[ "$(id -u)" = 0 ] || fail "run this with sudo"
[ "$name" = fundusbox ] || [ -z "$kit$camera" ] || fail "--kit and --camera are for an appliance"
[ -z "$host" ] || [[ $name = fundusbox-hub && $host =~ ^[A-Za-z0-9.-]+$ ]] || fail "use: hub --programme HOST"
[ -z "$kit" ] || [ -f "$kit/secret" ] || fail "$kit is not a folder from fundusbox-hub enrol"
home=/opt/$name etc=/etc/$name state=/var/lib/$name
config=$etc/$file python=$home/current/bin/python

systemd_runs() { [ -d /run/systemd/system ]; }

remove() {
    systemctl disable "${units[@]}" 2>/dev/null || true
    if systemd_runs; then systemctl stop "${units[@]}" || true; fi
    rm -rf "$home" "/usr/local/bin/$name" "${units[@]/#//etc/systemd/system/}"
    if systemd_runs; then systemctl daemon-reload; fi
    echo "Removed $name. Results stay in $state, and the configuration in $etc."
}

install_packages() {
    local missing=()
    /usr/bin/python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv ca-certificates)
    if [ "$name" = fundusbox ] && [ -z "$wheels" ]; then
        command -v setfacl >/dev/null || missing+=(acl)
        # With no hub, verdicts go to a broker on this machine.
        [ -n "$kit" ] || [ -e "$config" ] || command -v mosquitto >/dev/null || missing+=(mosquitto)
    fi
    if [ -n "$host" ]; then
        if systemd_runs; then systemctl stop "$name" 2>/dev/null || true; fi # its embedded broker holds the port
        missing+=(mosquitto openssl postgresql)
    fi
    if [ ${#missing[@]} -gt 0 ]; then
        apt-get update -qq || true
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null || fail "install ${missing[*]} first"
    fi
    /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || fail "Python 3.11 or newer is needed"
}

# The new environment is built beside the running one, so a failed upgrade changes nothing.
install_program() {
    local venv
    mkdir -p "$home"
    venv=$(mktemp -d "$home/venv-XXXXXX")
    chmod 755 "$venv"
    /usr/bin/python3 -m venv "$venv"
    if [ -n "$wheels" ]; then
        "$venv/bin/pip" install --quiet --no-index --find-links "$wheels" "fundusbox[$extra]"
    else
        "$venv/bin/pip" install --quiet "${root}[$extra]"
    fi
    sync -f "$venv"
    if systemd_runs && systemctl is-active --quiet "$name"; then systemctl stop "$name"; fi
    ln -sfn "$venv" "$home/next"
    mv -T "$home/next" "$home/current"
    find "$home" -maxdepth 1 -name 'venv-*' ! -path "$venv" -exec rm -rf {} +
    ln -sfn "$home/current/bin/$name" "/usr/local/bin/$name"
}

set_up_programme() {
    local trust='' kind=DNS
    if [ ! -e "$config" ] && [ ! -e "$etc/cert.pem" ]; then
        [[ ! $host =~ ^[0-9.]+$ ]] || kind=IP
        openssl req -x509 -newkey rsa:3072 -nodes -days 3650 -subj "/CN=$host" -addext "subjectAltName=$kind:$host" \
            -keyout "$etc/key.pem" -out "$etc/cert.pem" 2>/dev/null
        trust='ca_file = "cert.pem"'
    fi
    if [ ! -e "$config" ]; then
        sed "s/HOST/$host/; s/^# ca_file.*/$trust/" "$root/deploy/programme.toml" | install -m 640 -g "$name" /dev/stdin "$config"
    fi
    grep -q '^database' "$config" || fail "$config is for a SQLite hub: back it up, move it aside, and restore afterwards"
    cd /
    runuser -u postgres -- psql -Atc 'SELECT datname FROM pg_database' | grep -qx fundusbox ||
        { runuser -u postgres -- createuser "$name" && runuser -u postgres -- createdb -E UTF8 -T template0 -O "$name" fundusbox; }
    install -m 600 -o mosquitto "$etc/cert.pem" "$etc/key.pem" /etc/mosquitto/certs/
    install -m 644 "$root/deploy/mosquitto.conf" /etc/mosquitto/conf.d/fundusbox.conf
}

install_config() {
    id "$name" >/dev/null 2>&1 || useradd --system --user-group --home-dir "$state" --shell /usr/sbin/nologin "$name"
    install -d -m 700 -o "$name" -g "$name" "$state"
    install -d -m 755 "$etc"
    if [ -n "$kit" ]; then
        install -m 600 "$kit/secret" "$etc/secret"
        [ ! -f "$kit/ca.pem" ] || install -m 644 "$kit/ca.pem" "$etc/ca.pem"
    fi
    if [ -n "$host" ]; then set_up_programme; fi
    if [ ! -e "$config" ]; then
        install -m 640 -g "$name" "${kit:-$root/deploy}/$file" "$config"
    elif [ -n "$kit" ] && ! cmp -s "$kit/$file" "$config"; then
        install -m 640 "$kit/$file" "$config.kit"
        echo "Kept $config. Copy device, secret_file, [mqtt] and [hub] into it from $config.kit, if they differ."
    fi
}

open_camera_folder() {
    camera=$("$python" - "$config" "$camera" <<'PYTHON'
import json, pathlib, re, sys, tomllib
path, wanted = pathlib.Path(sys.argv[1]), sys.argv[2]
if wanted:
    line = "folder = " + json.dumps(wanted, ensure_ascii=False)
    path.write_text(re.sub(r"(?m)^\s*folder\s*=.*$", lambda _: line, path.read_text("utf-8-sig")))
print(path.parent / tomllib.loads(path.read_text("utf-8-sig"))["camera"]["folder"])
PYTHON
    )
    [ -d "$camera" ] || install -d -m 2750 -o "${SUDO_USER:-root}" -g "$name" "$camera"
    local parent=$camera
    while parent=$(dirname "$parent") && [ "$parent" != / ]; do
        runuser -u "$name" -- test -x "$parent" || setfacl -m "u:$name:x" "$parent" || true
    done
    if ! runuser -u "$name" -- test -r "$camera" -a -x "$camera"; then
        setfacl -R -m "u:$name:rX,d:u:$name:rX" "$camera" || echo "Let the user $name read $camera." >&2
    fi
}

start() {
    install -m 644 "${units[@]/#/$root/systemd/}" /etc/systemd/system/
    systemctl enable --quiet "$name"
    if ! systemd_runs; then
        echo "Installed. systemd is not running here, so $name starts at the next boot."
        return
    fi
    systemctl daemon-reload
    systemctl restart "$name" || fail "$name did not start; see: journalctl -u $name"
    if [ -n "$host" ]; then
        systemctl enable --quiet --now fundusbox-mosquitto.path
        systemctl start fundusbox-mosquitto
        systemctl restart mosquitto
    fi
    if [ "$name" = fundusbox ]; then
        echo "Screening $camera. The operator's page is http://127.0.0.1:8750. Next: sudo fundusbox check"
    else
        echo "The hub is running. Next: sudo fundusbox-hub user add NAME --manager"
    fi
}

if [ -n "$uninstall" ]; then
    remove
    exit
fi
install_packages
install_program
install_config
if [ "$name" = fundusbox ]; then open_camera_folder; fi
start
