import pytest

from appliance.common.errors import UserError
from appliance.common.settings import load
from appliance.config import Config
from tests.support.processes import ROOT

SMALLEST = (
    'device = "clinic-a"\nstate_dir = "state"\n[camera]\nfolder = "photos"\n[mqtt]\nurl = "mqtt://127.0.0.1:1883"\n'
)


def loaded(tmp_path, text):
    (tmp_path / "c.toml").write_text(text, newline="")
    return load(Config, tmp_path / "c.toml")


def test_the_smallest_config_is_safe_even_from_notepad(tmp_path):
    config = loaded(tmp_path, "\ufeff" + SMALLEST.replace("\n", "\r\n"))
    assert (config.camera.folder, config.identifiers, config.page.host, config.dicom) == (
        tmp_path / "photos",
        False,
        "127.0.0.1",
        None,
    )
    assert load(Config, ROOT / "deploy/fundusbox.toml").hub is None


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (SMALLEST.replace("folder", "foldr"), "camera.foldr: unknown key"),
        (SMALLEST.replace("clinic-a", "a/+/#"), "device"),
        (SMALLEST.replace("127.0.0.1", "broker.example"), "plain text"),
        (SMALLEST.replace("1883", "x"), "mqtt"),
        (SMALLEST.replace('"state"', '"photos/state"'), "state_dir"),
        (SMALLEST.replace("[mqtt]", 'naming = "topcon"\n[mqtt]'), "camera.naming"),
        (SMALLEST + 'ca_file = "none.pem"', "mqtt.ca_file"),
        (SMALLEST + '[hub]\nurl = "https://hub.example"', "secret_file"),
        (SMALLEST + '[page]\nhost = "0.0.0.0"\nallow_plaintext = true', "password"),
        (SMALLEST + '[dicom]\nhost = "0.0.0.0"', "allow_plaintext"),
        ('bundle_key = "abc"\n' + SMALLEST, "bundle_key"),
        (SMALLEST + 'proxy = "proxy.example:3128"', "mqtt.proxy"),
        (SMALLEST + '[backup]\nfolder = "b"\nkey = "AGE-SECRET-KEY-1"', "backup.key: give the public key"),
        (SMALLEST + "oops", "not valid TOML"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(tmp_path, text, named):
    with pytest.raises(UserError, match=named) as error:
        loaded(tmp_path, text)
    assert "\n" not in str(error.value)


def test_a_systemd_credential_stands_in_for_the_secret_file(tmp_path, monkeypatch):
    (tmp_path / "credentials").mkdir()
    (tmp_path / "credentials/secret").write_text("s3cret\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path / "credentials"))
    broker = loaded(tmp_path, 'secret_file = "secret"\n' + SMALLEST).broker
    assert (broker.username, broker.password) == ("clinic-a", "s3cret")


@pytest.mark.parametrize("credential", ["another's", "\n"])
def test_a_credential_replaces_no_other_file_of_its_name(tmp_path, monkeypatch, credential):
    for folder, content in (("credentials", credential), ("elsewhere", "own")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "secret").write_text(content)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path / "credentials"))
    assert loaded(tmp_path, 'secret_file = "elsewhere/secret"\n' + SMALLEST).secret == "own"
    for missing in ["nowhere/secret"] + ["secret"] * credential.isspace():
        with pytest.raises(UserError, match="there is no file"):
            loaded(tmp_path, f'secret_file = "{missing}"\n' + SMALLEST)
