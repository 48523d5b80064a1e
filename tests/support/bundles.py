"""Signed bundles, made without training."""

import json
import zipfile

from cryptography.hazmat.primitives.serialization import load_pem_private_key

from appliance.screening.bundle import Bundle


def signed(folder, step=1, key="key", change=lambda manifest: None, files=lambda content: content):
    """The shipped bundle, `step` serials on, as it would come on a USB stick."""
    bundle = Bundle("default")
    manifest = bundle.manifest.model_dump(mode="json") | {
        "serial": bundle.manifest.serial + step,
        "version": f"step{step}",
    }
    change(manifest)
    content = {name: bundle.read(name) for name in bundle.manifest.files} | {
        "manifest.json": json.dumps(manifest).encode()
    }
    content["manifest.sig"] = load_pem_private_key((folder / key).read_bytes(), None).sign(content["manifest.json"])
    with zipfile.ZipFile(folder / "usb.zip", "w") as archive:
        for name, data in files(content).items():
            archive.writestr(name, data)
    return folder / "usb.zip"
