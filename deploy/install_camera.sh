# shellcheck shell=bash disable=SC2154
# The appliance's part of install.sh: the camera's folder, and its share.

choose_appliance_packages() {
    if [ -z "$wheels" ]; then
        command -v setfacl >/dev/null || servers+=(acl)
        # With no hub, verdicts go to a broker on this machine.
        [ -n "$kit$restore" ] || [ -e "$config" ] || command -v mosquitto >/dev/null || servers+=(mosquitto)
    fi
    [ -z "$share" ] || command -v smbd >/dev/null || servers+=(samba acl)
}

let_reach_camera_folder() {
    local parent=$camera
    while parent=$(dirname "$parent") && [ "$parent" != / ]; do
        runuser -u "$1" -- test -x "$parent" || setfacl -m "u:$1:x" "$parent" || true
    done
}

open_camera_folder() {
    [ -z "$camera" ] || set_setting camera.folder "$camera"
    camera=$(setting camera.folder)
    [ -d "$camera" ] || install -d -m 2750 -o "${SUDO_USER:-root}" -g "$name" "$camera"
    let_reach_camera_folder "$name"
    if ! runuser -u "$name" -- test -r "$camera" -a -x "$camera"; then
        setfacl -R -m "u:$name:rX,d:u:$name:rX" "$camera" || echo "Let the user $name read $camera." >&2
    fi
}

share_camera_folder() {
    local samba=$system/etc/samba password
    if grep -Eqi '^\s*\[fundus\]' "$samba/smb.conf"; then
        echo "Kept the share [fundus] that $samba/smb.conf already has."
        return
    fi
    id camera >/dev/null 2>&1 || useradd --system --user-group --shell /usr/sbin/nologin camera
    let_reach_camera_folder camera
    setfacl -R -m "u:camera:rwX,d:u:camera:rwX,d:u:$name:rX" "$camera"
    if [ ! -e "$samba/fundusbox.conf" ] && ! pdbedit --list | grep '^camera:' >/dev/null; then
        password=$("$system_python" -c 'import secrets; print(secrets.token_hex(10))')
        printf '%s\n' "$password" "$password" | smbpasswd -s -a camera >/dev/null
        echo "The share's password is $password. It is shown only now; \`sudo smbpasswd camera\` sets another."
    fi
    cat >"$samba/fundusbox.conf" <<TEXT
[fundus]
path = $camera
valid users = camera
read only = no
force create mode = 0640
force directory mode = 2750
server smb encrypt = required
TEXT
    grep -qF "$samba/fundusbox.conf" "$samba/smb.conf" ||
        printf '\n[global]\ninclude = %s/fundusbox.conf\n' "$samba" >>"$samba/smb.conf"
    if systemd_runs; then systemctl restart smbd; fi
    printf 'Point the camera software at \\\\%s\\fundus, as the user camera.\n' "$(uname -n)"
}
