"""Installs a signed bundle beside the one in use. The switch is one commit, so a power cut leaves one or the other."""

import json
import shutil
import subprocess
import sys
from typing import BinaryIO

from appliance.common.errors import UserError
from appliance.common.files import sync_folder, write_durably
from appliance.config import Config
from appliance.protocol.cameras import Updates
from appliance.protocol.manifest import MANIFEST, BundleError, Manifest, parse_manifest
from appliance.protocol.signed_bundle import read_archive
from appliance.screening.bundle import bundle_folder
from appliance.store.database import Store, exclusive

_CONFIGURED = ""  # stands for the bundle that the config names
# In a process of its own: a model that crashes the runtime must not take screening with it.
_TRIAL = "import sys; from appliance.screening.trial import main; main(sys.argv[1])"


def _location(store: Store, config: Config, serial: str | None) -> str:
    return str(store.folder / "bundles" / serial) if serial else config.bundle


def active_bundle(store: Store, config: Config) -> str:
    return _location(store, config, store.get("bundle"))


def _manifest(location: str) -> Manifest:
    return parse_manifest((bundle_folder(location) / MANIFEST).read_bytes())


def _version(store: Store, config: Config, serial: str | None) -> str | None:
    try:
        return _manifest(_location(store, config, serial)).version
    except BundleError, OSError:
        return None


def terms(store: Store, config: Config) -> Updates:
    configured = _manifest(config.bundle)
    serial = max(store.get("highest_serial") or 0, configured.serial)
    return Updates(key=config.bundle_key, serial=serial, configured=configured.version)


def _withdrawn(store: Store) -> list[str]:
    return list(json.loads(store.get("withdrawn_bundles") or "[]"))


def install(store: Store, config: Config, archive: BinaryIO) -> str:
    """Returns the new version. The daemon takes it up before its next capture."""
    if not config.bundle_key:
        raise BundleError("no bundle_key is pinned in this appliance's config")
    manifest, files = read_archive(archive, config.bundle_key)
    serial, bundles = str(manifest.serial), store.folder / "bundles"
    with exclusive(bundles, wait=150):
        folder = bundles / serial
        if serial == store.get("bundle") and (folder / MANIFEST).read_bytes() == files[MANIFEST]:
            return manifest.version
        if manifest.serial <= terms(store, config).serial:
            raise BundleError(f"{manifest.version} is no newer than a bundle that this appliance has had")
        folder.mkdir(exist_ok=True)
        try:
            for name, content in files.items():
                write_durably(folder / name, content)
            sync_folder(bundles)
            _try_out(str(folder))
            with store.transaction():
                if manifest.version in _withdrawn(store):  # here, since the order may come during the trial
                    raise BundleError(f"{manifest.version} was withdrawn")
                store.set("previous_bundle", store.get("bundle") or _CONFIGURED)
                store.set("bundle", serial)
                store.set("highest_serial", manifest.serial)
        finally:
            for other in bundles.iterdir():
                if other.name not in (store.get("bundle"), store.get("previous_bundle")):
                    shutil.rmtree(other)
    return manifest.version


def _try_out(folder: str) -> None:
    try:
        trial = subprocess.run(
            [sys.executable, "-P", "-c", _TRIAL, folder], capture_output=True, text=True, timeout=120, check=False
        )
    except subprocess.TimeoutExpired as error:
        raise BundleError("the bundle did not finish its known answers in two minutes") from error
    if trial.returncode:
        raise BundleError((trial.stderr.strip().splitlines() or ["the bundle crashed on its known answers"])[-1])


def withdraw(store: Store, config: Config, version: str) -> None:
    """Never use this bundle again. The highest serial stays, so no older signed bundle can be installed either."""
    if version == _version(store, config, _CONFIGURED):
        raise UserError(f"{version} is the bundle in the config, and there is none behind it")
    with store.transaction():
        store.set("withdrawn_bundles", json.dumps(sorted({*_withdrawn(store), version})))
        if _version(store, config, store.get("previous_bundle")) == version:
            store.set("previous_bundle", _CONFIGURED)
        if _version(store, config, store.get("bundle")) == version:
            store.set_all(bundle=store.get("previous_bundle") or _CONFIGURED, previous_bundle=None)


def roll_back(store: Store, config: Config) -> str:
    """Go back one bundle, and return where it is."""
    with store.transaction():
        previous = store.get("previous_bundle")
        if previous is None:
            raise UserError("there is no earlier bundle to go back to")
        store.set("bundle", previous)
        store.set("previous_bundle", None)
    return _location(store, config, previous)
