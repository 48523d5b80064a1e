"""A signed bundle in one file: a zip of the bundle's folder, with an Ed25519 signature of its manifest."""

import base64
import zipfile
import zlib
from typing import BinaryIO

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from appliance.protocol.manifest import MANIFEST, BundleError, Manifest, check_hash, parse_manifest

SIGNATURE = "manifest.sig"
MAX_BUNDLE_BYTES = 100_000_000


def read_archive(file: BinaryIO, public_key: str | None) -> tuple[Manifest, dict[str, bytes]]:
    """The manifest and every file, checked. With no key, the signature must be there but is not verified."""
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BUNDLE_BYTES:
                raise BundleError("the bundle is over the limit of 100 MB")
            if SIGNATURE not in archive.namelist():
                raise BundleError("the bundle is unsigned")
            content = archive.read(MANIFEST)
            if public_key:
                Ed25519PublicKey.from_public_bytes(base64.b64decode(public_key)).verify(
                    archive.read(SIGNATURE), content
                )
            manifest = parse_manifest(content)
            if manifest.withheld:
                raise BundleError(f"the bundle is not offered for release: {manifest.withheld}")
            files = {name: check_hash(manifest, name, archive.read(name)) for name in manifest.files}
    except InvalidSignature as error:
        raise BundleError(
            "the signature is not the pinned key's: the bundle was altered, or signed by another"
        ) from error
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError) as error:
        raise BundleError(f"not a whole signed bundle: {error}") from error
    return manifest, files | {MANIFEST: content}
