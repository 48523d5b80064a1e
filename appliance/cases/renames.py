"""A file that is renamed in the camera's folder takes its photograph to the patient and eye that it now names."""

import hashlib
from contextlib import suppress
from pathlib import Path, PurePath

from appliance.capture.decode import read_bytes, stated_identity
from appliance.capture.names import Identity, read_name
from appliance.capture.picture import BadFile
from appliance.cases.filing import Files
from appliance.config import Config
from appliance.protocol.vocabulary import Eye, Outcome
from appliance.store import captures, patients
from appliance.store.captures import Capture


def camera_bytes(capture: Capture, config: Config) -> bytes | None:
    """The photograph's own file, if the camera's folder still has it."""
    with suppress(BadFile):
        data = read_bytes(config.camera.folder / capture.file)
        if hashlib.sha256(data).hexdigest() == capture.verdict.sha256:
            return data
    return None


def follow_rename(files: Files, path: Path, file: str, digest: str, named: Identity) -> str | None:
    """The id of the photograph, if these are its bytes, and its own file is gone or already names this patient."""
    store, config = files.store, files.config
    candidates = [one for one in captures.with_bytes(store, digest) if one.verdict.outcome != Outcome.REJECTED]
    found = next((one for one in candidates if one.file != file and camera_bytes(one, config) is None), None)
    if found is None:
        now_named = named.patient_id and patients.by_number(store, named.patient_id).id
        return next((one.id for one in candidates if now_named and one.named == now_named), None)
    tags = stated_identity(path)
    before, after = tags.over(read_name(PurePath(found.file or "none"), config.camera.pattern)), tags.over(named)
    eye = after.eye if after.eye not in (Eye.UNKNOWN, before.eye) else None
    with store.transaction():
        if capture := captures.get(store, found.id):
            patient = patients.by_number(store, after.patient_id) if after.patient_id else None
            moved = patient if patient and patient.id != capture.named else None
            capture.file = file
            if moved:
                capture.named, capture.patient_id = moved.id, after.patient_id
            captures.save(store, capture)
            if (moved or eye) and not capture.withdrawn:
                files.move(capture.id, moved, eye, "renamed", vouched=False)
    return found.id
