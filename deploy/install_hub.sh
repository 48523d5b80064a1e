# shellcheck shell=bash disable=SC2154
# The hub's part of install.sh: Mosquitto, and for a programme PostgreSQL and TLS.
mosquitto_conf=$system/etc/mosquitto/conf.d/fundusbox.conf certs=$system/etc/mosquitto/certs

mosquitto_has_other_uses() {
    grep -Eqs --exclude=fundusbox.conf '^\s*(listener|port|password_file|acl_file|allow_anonymous)\s' \
        "$system/etc/mosquitto/mosquitto.conf" "$system"/etc/mosquitto/conf.d/*.conf
}

# False where the site runs a broker of its own.
mosquitto_is_ours() {
    [ ! -e "$mosquitto_conf" ] || return 0
    [[ $(setting mqtt.url) =~ ^(mqtt://127\.0\.0\.1:[0-9]+)?$ && -z $(setting mqtt.username) ]] && ! mosquitto_has_other_uses
}

choose_hub_packages() {
    if mosquitto_is_ours; then
        command -v mosquitto >/dev/null || servers+=(mosquitto)
    elif [ -z "$restore$(setting mqtt.url)" ]; then
        fail "this machine's Mosquitto has other uses; see \"An existing Mosquitto\" in docs/install.md"
    fi
    if [ -n "$host" ]; then
        [ ! -e "$config" ] || [ -n "$(setting database)" ] ||
            fail "$config is for a SQLite hub: back it up, move it aside, and restore afterwards"
        command -v openssl >/dev/null || servers+=(openssl)
        command -v pg_ctlcluster >/dev/null || servers+=(postgresql)
    fi
}

make_database() (
    cd /
    runuser -u postgres -- psql -Atc 'SELECT rolname FROM pg_roles' | grep -x "$name" >/dev/null ||
        runuser -u postgres -- createuser "$name"
    runuser -u postgres -- psql -Atc 'SELECT datname FROM pg_database' | grep -x fundusbox >/dev/null ||
        runuser -u postgres -- createdb -E UTF8 -T template0 -O "$name" fundusbox
)

write_programme_config() {
    local trust='' kind=DNS
    if [ ! -e "$etc/cert.pem" ]; then
        [[ ! $host =~ ^[0-9.]+$ ]] || kind=IP
        openssl req -x509 -newkey rsa:3072 -nodes -days 3650 -subj "/CN=$host" -addext "subjectAltName=$kind:$host" \
            -keyout "$etc/key.pem" -out "$etc/cert.pem" 2>/dev/null
        trust='ca_file = "cert.pem"'
    fi
    sed "s/HOST/$host/; s/^# ca_file.*/$trust/" "$root/deploy/programme.toml" | install -m 640 -g "$name" /dev/stdin "$config"
}

listener() { printf '\nlistener %s %s\nuse_username_as_clientid true\n' "$1" "$2"; }

# Mosquitto listens wherever [broker] says, so appliances that knew the embedded broker need no change.
listen_as_configured() {
    local address port own cert
    address=$(setting broker.host) port=$(setting broker.port) own=$(setting mqtt.url) cert=$(setting broker.cert_file)
    address=${address:-127.0.0.1} port=${port:-1883}
    if [ -z "$own" ]; then
        own=mqtt://127.0.0.1:$port
        if [ "$address$cert" != 127.0.0.1 ]; then
            own=mqtt://127.0.0.1:$((port == 1883 ? 1884 : 1883))
            [[ -n $(setting public.mqtt_url) || $address = 0.0.0.0 || $address = *:* ]] ||
                set_setting public.mqtt_url "mqtt${cert:+s}://$address:$port"
        fi
        set_setting mqtt.url "$own"
    fi
    sed '/^$/,$d' "$root/deploy/mosquitto.conf"
    listener "${own##*:}" 127.0.0.1
    if [ "$address$cert" != 127.0.0.1 ]; then
        listener "$port" "$address"
        [ -z "$cert" ] || printf 'certfile %s/cert.pem\nkeyfile %s/key.pem\n' "$certs" "$certs"
    fi
}

set_up_mosquitto() {
    local cert key text
    cert=$(setting broker.cert_file) key=$(setting broker.key_file)
    if [ -n "$host" ]; then
        install -m 644 "$root/deploy/mosquitto.conf" "$mosquitto_conf"
    elif [ ! -e "$mosquitto_conf" ] || [ -z "$(setting mqtt.url)" ]; then
        text=$(listen_as_configured)
        echo "$text" >"$mosquitto_conf"
    fi
    # A programme's Mosquitto has the web server's certificate, which may have been renewed.
    if [[ -n $host || -z $cert ]] && grep -q "^certfile .*/etc/mosquitto/certs/cert.pem" "$mosquitto_conf"; then
        cert=$(setting web.cert_file) key=$(setting web.key_file)
    fi
    if [ -n "$cert" ]; then
        install -m 600 -o mosquitto "$cert" "$certs/cert.pem"
        install -m 600 -o mosquitto "$key" "$certs/key.pem"
    fi
}

# After the hub's start, which writes the accounts.
start_mosquitto() {
    if command -v mosquitto >/dev/null; then systemctl start fundusbox-mosquitto.{path,service}; fi
    if mosquitto_is_ours; then systemctl restart mosquitto; fi
}
