"""A person's Ed25519 key, and the signed archive that appliances accept."""

import base64
import zipfile
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from appliance.common.errors import UserError
from appliance.common.files import write_durably
from appliance.protocol.manifest import MANIFEST
from appliance.protocol.signed_bundle import SIGNATURE
from appliance.screening.bundle import Bundle


def make_key(path: Path, passphrase: str | None) -> str:
    """Write a private key, and return the public key for appliances to pin."""
    if path.exists():
        raise UserError(f"{path} exists; a signing key is never overwritten")
    key = Ed25519PrivateKey.generate()
    lock = serialization.BestAvailableEncryption(passphrase.encode()) if passphrase else serialization.NoEncryption()
    write_durably(path, key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock))
    return base64.b64encode(key.public_key().public_bytes_raw()).decode()


def sign(bundle: Bundle, key_file: Path, passphrase: str | None, out: Path) -> None:
    """The signature covers the manifest, and the manifest holds every other file's hash."""
    if bundle.manifest.withheld:
        raise UserError(f"{bundle.manifest.version} is not offered for release: {bundle.manifest.withheld}")
    try:
        key = serialization.load_pem_private_key(key_file.read_bytes(), passphrase.encode() if passphrase else None)
    except (TypeError, ValueError) as error:
        raise UserError(f"{key_file} does not open: {error}") from error
    if not isinstance(key, Ed25519PrivateKey):
        raise UserError(f"{key_file} is not an Ed25519 key")
    manifest = (bundle.folder / MANIFEST).read_bytes()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST, manifest)
        archive.writestr(SIGNATURE, key.sign(manifest))
        for name in bundle.manifest.files:
            archive.writestr(name, bundle.read(name))
