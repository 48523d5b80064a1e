#!/usr/bin/env bash
# Installs, upgrades or removes fundusbox on Debian or Ubuntu. Results and configuration are always kept.
set -euo pipefail
shopt -s inherit_errexit
umask 022
export DEBIAN_FRONTEND=noninteractive

usage() {
    cat <<'TEXT'
sudo deploy/install.sh [hub] [OPTIONS]

  --kit FOLDER            the folder that `fundusbox-hub enrol` wrote
  --camera FOLDER         where the camera saves (default: /srv/fundus)
  --share                 share that folder with a Windows camera PC
  --programme HOST        for the hub: serve that name over TLS, with PostgreSQL
  --backup-key age1...    back up every night, encrypted to this public key
  --backup-folder FOLDER  where to (default: /var/backups/fundusbox, or fundusbox-hub)
  --restore FILE          bring this new machine back from a backup
  --key FILE              the private key, if that backup is encrypted
  --wheels FOLDER         install from this folder of wheels, with no network
  --uninstall             remove the program and its units
TEXT
}
fail() { echo "Error: $*" >&2; exit 1; }

root=$(cd "$(dirname "$0")/.." && pwd)
name=fundusbox extra=dicom file=fundusbox.toml
kit='' camera='' share='' host='' backup_key='' backups='' restore='' key='' wheels='' uninstall=''
while [ $# -gt 0 ]; do
    case $1 in
        hub) name=fundusbox-hub extra=hub file=hub.toml ;;
        --kit) kit=$(realpath -e "${2:?--kit needs a folder}"); shift ;;
        --camera) camera=$(realpath -ms "${2:?--camera needs a folder}"); shift ;;
        --share) share=yes ;;
        --programme) host=${2:?--programme needs a host name}; shift ;;
        --backup-key) backup_key=${2:?--backup-key needs a public key}; shift ;;
        --backup-folder) backups=$(realpath -ms "${2:?--backup-folder needs a folder}"); shift ;;
        --restore) restore=$(realpath -e "${2:?--restore needs a file}"); shift ;;
        --key) key=$(realpath -e "${2:?--key needs a file}"); shift ;;
        --wheels) wheels=$(realpath -e "${2:?--wheels needs a folder}"); shift ;;
        --uninstall) uninstall=yes ;;
        -h | --help) usage; exit ;;
        *) usage >&2; fail "unknown argument $1" ;;
    esac
    shift
done
[ "$(id -u)" = 0 ] || fail "run this with sudo"
[ "$name" = fundusbox ] || [ -z "$kit$camera$share" ] || fail "--kit, --camera and --share are for an appliance"
[ -z "$host" ] || [[ $name = fundusbox-hub && $host =~ ^[A-Za-z0-9.-]+$ ]] || fail "use: hub --programme HOST"
[ -z "$kit" ] || [ -f "$kit/secret" ] || fail "$kit is not a folder from fundusbox-hub enrol"
[[ $backup_key =~ ^(age1[a-z0-9]{58})?$ ]] || fail "--backup-key takes the public key that the command backup-key printed"
[ -z "$key" ] || [ -n "$restore" ] || fail "--key goes with --restore"

system=${FUNDUSBOX_INSTALL_ROOT:-} # the tests install below a folder of their own
home=$system/opt/$name etc=$system/etc/$name state=$system/var/lib/$name command=$system/usr/local/bin/$name
config=$etc/$file unit_folder=$system/etc/systemd/system
units=("$name.service" "$name"-backup.{service,timer}) servers=()
[ "$name" = fundusbox ] || units+=(fundusbox-mosquitto.{path,service})

systemd_runs() { [ -d "$system/run/systemd/system" ]; }
setting() { "$system_python" "$root/deploy/setting.py" "$config" "$1"; }
set_setting() { "$home/current/bin/python" "$root/deploy/setting.py" "$config" "$1" "$2"; }
# shellcheck source=deploy/install_camera.sh
. "$root/deploy/install_camera.sh"
# shellcheck source=deploy/install_hub.sh
. "$root/deploy/install_hub.sh"

remove() {
    systemctl disable "${units[@]}" 2>/dev/null || true
    if systemd_runs; then systemctl stop "${units[@]}" || true; fi
    rm -rf "$home" "$command" "${units[@]/#/$unit_folder/}"
    if systemd_runs; then systemctl daemon-reload; fi
    echo "Removed $name. Results stay in $state, and the configuration in $etc."
}

apt_install() { apt-get install -y -qq --no-install-recommends "$@" >/dev/null; }

find_python() {
    local python
    python=python$(cat "$root/.python-version")
    if ! "$python" -c 'import ensurepip' 2>/dev/null; then
        apt-get update -qq || true
        apt_install "$python-venv" ca-certificates 2>/dev/null ||
            fail "$python is needed, and apt does not offer it here; see \"Python\" in docs/install.md"
    fi
    system_python=$("$python" -c 'import os, sys; print(os.path.realpath(sys.executable))')
    case ${system_python#"$system"} in
        /home/* | /root/*) fail "a service cannot run $system_python from a home folder; see \"Python\" in docs/install.md" ;;
    esac
}

# Servers are only fetched here. One may need a port that the running version holds.
prepare_packages() {
    setting device >/dev/null 2>&1 || fail "$config is not valid TOML"
    [ -z "$backups" ] || [ -n "$backup_key$kit$restore$(setting backup.key)" ] || fail "--backup-folder needs --backup-key"
    if [ "$name" = fundusbox ]; then choose_appliance_packages; else choose_hub_packages; fi
    if [ ${#servers[@]} -gt 0 ]; then
        apt-get update -qq || true
        apt_install --download-only "${servers[@]}" || fail "install ${servers[*]} first"
    fi
}

# The new environment is built beside the running one, so a failed upgrade changes nothing.
install_program() {
    local venv
    mkdir -p "$home"
    venv=$(mktemp -d "$home/venv-XXXXXX")
    chmod 755 "$venv"
    "$system_python" -m venv "$venv"
    if [ -n "$wheels" ]; then
        "$venv/bin/pip" install --quiet --no-index --find-links "$wheels" "fundusbox[$extra]"
    else
        "$venv/bin/pip" install --quiet "${root}[$extra]"
    fi
    sync -f "$venv"
    if systemd_runs && systemctl is-active --quiet "$name"; then
        systemctl stop "$name"
        trap 'systemctl start --no-block "$name"' EXIT # also if a later step fails
    fi
    ln -sfn "$venv" "$home/next"
    mv -T "$home/next" "$home/current"
    find "$home" -maxdepth 1 -name 'venv-*' ! -path "$venv" -exec rm -rf {} +
    ln -sfn "$home/current/bin/$name" "$command"
    [ ${#servers[@]} = 0 ] || apt_install "${servers[@]}" || fail "install ${servers[*]}, and run this again"
}

install_config() {
    id "$name" >/dev/null 2>&1 || useradd --system --user-group --home-dir "$state" --shell /usr/sbin/nologin "$name"
    install -d -m 700 -o "$name" -g "$name" "$state"
    install -d -m 755 "$etc"
    if [ -n "$kit" ]; then install_kit; fi
    if [ -n "$host" ]; then make_database; fi
    if [ -n "$restore" ]; then "$command" restore "$restore" --config "$config" ${key:+--key "$key"}; fi
    [ -z "$host" ] || [ ! -e "$config" ] || [ -n "$(setting database)" ] ||
        fail "that backup's hub uses SQLite, and is restored. Run this again without --programme and --restore"
    if [ -e "$config" ]; then return; fi
    if [ -n "$host" ]; then write_programme_config; else install -m 640 -g "$name" "$root/deploy/$file" "$config"; fi
}

install_kit() {
    [ ! -f "$kit/ca.pem" ] || install -m 644 "$kit/ca.pem" "$etc/ca.pem"
    if [ ! -e "$config" ]; then
        install -m 640 -g "$name" "$kit/$file" "$config"
    elif ! cmp -s "$kit/secret" "$etc/secret"; then # a new enrolment, without which the old config would be refused
        install -m 640 "$config" "$config.before"
        "$home/current/bin/python" "$root/deploy/apply_kit.py" "$config" "$kit/$file"
        echo "Put the kit's settings into $config, and kept the rest. Check [clinic] there, which heads the letters."
    fi
    install -m 600 "$kit/secret" "$etc/secret"
}

set_up_backups() {
    [ -z "$backup_key" ] || set_setting backup.key "$backup_key"
    if [ -z "$(setting backup.key)" ]; then
        echo "Nightly backups are off. To turn them on, see \"Backups\" in docs/install.md."
        return
    fi
    [ -n "$backups$(setting backup.folder)" ] || backups=$system/var/backups/$name
    [ -z "$backups" ] || set_setting backup.folder "$backups"
    backups=$(setting backup.folder)
    # Only the last step of the path, so that a disk which is not mounted may show.
    [ -d "$backups" ] || mkdir -m 700 "$backups" || echo "No backup can be made until $backups exists." >&2
}

start() {
    install -m 644 "${units[@]/#/$root/systemd/}" "$unit_folder/"
    systemctl enable --quiet "$name" "$name-backup.timer"
    if [ "$name" = fundusbox-hub ] && command -v mosquitto >/dev/null; then systemctl enable --quiet fundusbox-mosquitto.path; fi
    if ! systemd_runs; then
        echo "Installed. systemd is not running here, so $name starts at the next boot."
        return
    fi
    systemctl daemon-reload
    systemctl restart "$name" || fail "$name did not start; see: journalctl -u $name"
    systemctl start "$name-backup.timer"
    if [ "$name" = fundusbox ]; then
        echo "Screening $camera. The operator's page is http://127.0.0.1:8750. Next: sudo fundusbox check"
    else
        start_mosquitto
        echo "The hub is running. Next: sudo fundusbox-hub user add NAME --manager"
    fi
}

if [ -n "$uninstall" ]; then
    remove
    exit
fi
find_python
prepare_packages
install_program
install_config
if [ "$name" = fundusbox ]; then
    open_camera_folder
    if [ -n "$share" ]; then share_camera_folder; fi
elif mosquitto_is_ours; then
    set_up_mosquitto
else
    echo "The broker is your own. Deny its other clients fundusbox/#; see \"An existing Mosquitto\" in docs/install.md."
fi
set_up_backups
start
