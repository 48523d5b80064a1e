"""deploy/install.sh below a folder of its own. Stand-ins note what it asks of users, packages and services."""

import getpass
import os
import shutil
import sys
import tomllib

import pytest

from appliance.common.settings import load
from appliance.config import Config
from tests.support.brokers import Subscriber
from tests.support.ends import Hub
from tests.support.processes import ROOT, Process, free_port, listening, program, run, until

NOTED = "apt-get systemctl useradd runuser setfacl smbpasswd pdbedit smbd mosquitto pg_ctlcluster"
# `install`, without owners: their users are not made here.
INSTALL = """args=(); while [ $# -gt 0 ]; do case $1 in -o|-g) shift;; *) args+=("$1");; esac; shift; done
exec /usr/bin/install "${args[@]}" """
PYTHON_NAME = "python" + (ROOT / ".python-version").read_text().strip()
# A new environment is the tests' own.
PYTHON = """[[ $2 != *sys.executable* ]] || exec readlink -f "$0"
[ "$2" = venv ] || exec {python} "$@"
mkdir "$3/bin"; ln -s /bin/true "$3/bin/pip"; ln -s {commands} "$3/bin"
printf '#!/bin/sh\\nexec {python} "$@"\\n' >"$3/bin/python"; chmod +x "$3/bin/python" """


class Machine:
    def __init__(self, root):
        self.root = root
        for folder in "etc/systemd/system etc/mosquitto/conf.d etc/mosquitto/certs etc/samba run/systemd/system usr/bin usr/local/bin var/backups".split():  # noqa: SIM905
            (root / folder).mkdir(parents=True)
        (root / "etc/samba/smb.conf").write_text("[global]\n[homes]\n")
        scripts = dict.fromkeys(NOTED.split(), f'echo "${{0##*/}} $*" >>{root}/asked')
        scripts["smbpasswd"] += f"; cat >{root}/typed"
        commands = f"{program('fundusbox')} {program('fundusbox-hub')}"
        scripts |= {"install": INSTALL, PYTHON_NAME: PYTHON.format(python=sys.executable, commands=commands)}
        scripts["id"] = '[ "$1" = -u ] && echo 0'
        for name, script in scripts.items():
            (root / "usr/bin" / name).write_text(f"#!/bin/bash\n{script}\n")
            (root / "usr/bin" / name).chmod(0o755)

    def install(self, *arguments, expect=0):
        environment = {"FUNDUSBOX_INSTALL_ROOT": str(self.root), "PATH": f"{self.root}/usr/bin:{os.environ['PATH']}"}
        return run("bash", ROOT / "deploy/install.sh", *arguments, expect=expect, env=os.environ | environment)

    def read(self, path):
        return (self.root / path).read_text()

    def write(self, path, text):
        (self.root / path).parent.mkdir(exist_ok=True)
        (self.root / path).write_text(text)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "machine")


@pytest.fixture
def key(tmp_path):
    return run("fundusbox", "backup-key", tmp_path / "backup.key").stdout.strip()


def test_a_kit_needs_no_editing_and_its_folder_is_shared(rig, machine, key, tmp_path):
    hub, bundle_key = Hub(rig, backup={"folder": "backups", "key": key}), "A" * 43 + "="
    refused = hub.command("enrol", "a", "--naming", "topcon", "--out", tmp_path / "kit", expect=1)
    assert "--naming: give one of topcon-nw400" in refused.stderr
    options = {"naming": r"(?P<patient>\d+)", "language": "ES", "bundle-key": bundle_key, "clinic-name": 'La "Paz"'}
    options |= {"backup-folder": tmp_path / "usb", "out": tmp_path / "kit"}
    hub.command("enrol", "a", *(f"--{name}={value}" for name, value in options.items()))
    printed = machine.install("--kit", tmp_path / "kit", "--camera", tmp_path / "photos", "--share").stdout
    assert "password" not in machine.install("--share").stdout

    config = load(Config, machine.root / "etc/fundusbox/fundusbox.toml")
    assert (config.camera.naming, config.language, config.bundle_key) == (options["naming"], "es", bundle_key)
    assert (config.clinic.name, config.backup.key, config.backup.folder.is_dir()) == ('La "Paz"', key, True)
    assert f"path = {tmp_path}/photos\n" in machine.read("etc/samba/fundusbox.conf")
    assert machine.read("etc/samba/smb.conf").count("include") == 1
    assert f"password is {machine.read('typed').split()[0]}." in printed
    assert "systemctl start fundusbox-backup.timer" in machine.read("asked")
    machine.install("--uninstall")
    assert not list((machine.root / "etc/systemd/system").iterdir())


def test_a_new_kit_enrols_a_machine_that_has_a_config_and_the_same_kit_changes_nothing(rig, machine, tmp_path):
    hub, path = Hub(rig), machine.root / "etc/fundusbox/fundusbox.toml"
    own = f'# Ours\ndevice = "a"\nstate_dir = "s"\nrefer_at = "any"\ncamera.folder = "{tmp_path}/photos"\n'
    machine.write(path, own + '[mqtt]\nurl = "mqtt://127.0.0.1:1"\nusername = "old"\n')
    hub.command("enrol", "b", "--language", "fr", "--naming", "patient-eye", "--out", tmp_path / "kit")
    machine.install("--kit", tmp_path / "kit")
    config = load(Config, path)
    assert (config.device, config.broker.username, config.hub.url, config.language) == ("b", "b", hub.url, "fr")
    assert (config.refer_at, config.state_dir.name, config.camera.folder.name) == ("any", "s", "photos")
    machine.write(path, edited := path.read_text().replace('"fr"', '"es"'))
    machine.install("--kit", tmp_path / "kit")
    assert path.read_text() == edited and edited.startswith("# Ours") and config.camera.naming == "patient-eye"


def test_an_upgrade_without_a_python_that_the_service_can_run_changes_nothing(machine, tmp_path):
    machine.install("--camera", tmp_path / "photos")
    running, python = (machine.root / "opt/fundusbox/current").resolve(), machine.root / "usr/bin" / PYTHON_NAME
    (machine.root / "home").mkdir()
    python.symlink_to(python.move_into(machine.root / "home"))
    assert "from a home folder" in machine.install(expect=1).stderr
    for absent in (PYTHON_NAME, "apt-get"):
        machine.write(f"usr/bin/{absent}", "#!/bin/sh\nexit 100\n")
    assert f"{PYTHON_NAME} is needed" in machine.install(expect=1).stderr
    assert (machine.root / "opt/fundusbox/current").resolve(strict=True) == running


def test_one_command_brings_a_new_appliance_back(rig, machine, key, tmp_path):
    old = Hub(rig).appliance(backup={"folder": ".", "key": key})
    old.configure(state_dir=machine.root / "var/lib/fundusbox", camera={"folder": tmp_path / "photos"})
    old.command("status")
    old.command("backup", tmp_path / "last.age")
    shutil.rmtree(machine.root / "var/lib/fundusbox")
    machine.install("--restore", tmp_path / "last.age", "--key", tmp_path / "backup.key")
    assert machine.read("etc/fundusbox/fundusbox.toml") == old.config.read_text()
    assert machine.read("etc/fundusbox/secret") == (old.folder / "secret").read_text()
    assert (machine.root / "var/lib/fundusbox/fundusbox.db").exists()


def test_a_new_hub_gets_mosquitto_and_backups(machine, key):
    machine.install("hub", "--backup-key", key)
    config = tomllib.loads(machine.read("etc/fundusbox-hub/hub.toml"))
    assert (config["mqtt"], config["backup"]["key"]) == ({"url": "mqtt://127.0.0.1:1883"}, key)
    assert machine.read("etc/mosquitto/conf.d/fundusbox.conf").count("listener 1883 127.0.0.1") == 1
    assert "systemctl restart mosquitto" in machine.read("asked")


def test_a_programme_gets_tls_and_postgresql(machine):
    machine.install("hub", "--programme", "hub.example.org")
    machine.write("etc/fundusbox-hub/key.pem", "renewed")
    machine.install("hub")
    assert "listener 8883" in machine.read("etc/mosquitto/conf.d/fundusbox.conf")
    assert machine.read("etc/mosquitto/certs/key.pem") == "renewed"
    assert "createdb" in machine.read("asked")


@pytest.mark.parametrize("programme", [(), ("--programme", "hub.example.org")])
def test_a_sites_own_mosquitto_is_left_alone(machine, programme):
    machine.write("etc/mosquitto/conf.d/site.conf", "listener 1883\nallow_anonymous true\n")
    assert "An existing Mosquitto" in machine.install("hub", *programme, expect=1).stderr
    assert not (machine.root / "opt").exists()
    machine.write("etc/fundusbox-hub/hub.toml", 'database = "postgresql:///a"\nmqtt.url = "mqtt://127.0.0.1:1883"\n')
    machine.install("hub", *programme)
    assert not (machine.root / "etc/mosquitto/conf.d/fundusbox.conf").exists()
    assert "restart mosquitto" not in machine.read("asked")


def test_an_upgrade_puts_mosquitto_where_the_embedded_broker_listened(rig, machine, tmp_path):
    port, own, config = free_port(), free_port(), machine.root / "etc/fundusbox-hub/hub.toml"
    old = f'data_dir = "{tmp_path}/data"\n[broker]\nhost = "0.0.0.0"\nport = {port}\nallow_plaintext = true\n'
    machine.write(config, old)
    enrol = ("fundusbox-hub", "enrol", "watcher", "--observer", "--config", config)
    assert "install.sh hub" in run(*enrol, expect=1).stderr
    machine.install("hub")
    password = run(*enrol).stdout.split()[-1]
    written = machine.read("etc/mosquitto/conf.d/fundusbox.conf")
    assert f"listener {port} 0.0.0.0\n" in written
    # The real Mosquitto takes it, here on loopback and free ports.
    written = written.replace("listener 1883 ", f"listener {own} ").replace("0.0.0.0", "127.0.0.1")
    written = written.replace("/var/lib/fundusbox-mosquitto", f"{tmp_path}/data/mosquitto")
    (tmp_path / "conf").write_text(f"user {getpass.getuser()}\n{written}")
    Process(rig, "mosquitto").spawn(program("mosquitto"), "-c", tmp_path / "conf")
    until(lambda: listening(port))
    assert Subscriber(rig, port, "watcher", password).subscribed
    assert Subscriber(rig, port).answer.is_failure
