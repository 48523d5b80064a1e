import numpy as np
import pytest

from appliance.detectors import run_detectors
from export import public_data
from export.extraction import Detectors, retina_of


def test_no_eye_or_patient_is_in_two_roles(data):
    photos = public_data.graded_photos(data) + public_data.hospital_photos(data)
    roles = {}
    for photo in photos:
        roles.setdefault(photo.patient, set()).add(photo.role)
    assert {patient: own for patient, own in roles.items() if len(own) > 1} == {}
    marked = {photo.path.name for photo in public_data.masked_photos(data) if photo.role == "nets"}
    assert {photo.role for photo in photos if photo.labels.get("same_as") in marked} == {"nets"}
    assert "rahim" not in {photo.camera for photo in public_data.training_photos(data)}


def test_every_network_trains_converts_and_resumes(data, tmp_path, monkeypatch, request):
    pytest.importorskip("timm", reason="install the nets extra")
    import timm
    import torch

    from export import nets

    request.addfinalizer(lambda: torch.set_flush_denormal(False))  # Hypothesis refuses to draw floats under it

    def one_of_each_kind(photos):
        return list({(photo.camera, photo.grades == (0, 0)): photo for photo in photos}.values())

    few, marked = one_of_each_kind(public_data.training_photos(data)[::-1]), public_data.masked_photos(data)[:1]
    for module in (nets, nets.close_look, nets.grader, nets.lesions, nets.survey):
        monkeypatch.setattr(module, "training_photos", lambda _: few)
        monkeypatch.setattr(module, "masked_photos", lambda _: marked, raising=False)
    monkeypatch.setattr(nets, "_EXAMPLES", 1)
    monkeypatch.setattr(nets.lesions, "_SHUFFLE", 12)
    monkeypatch.setattr(nets.grader, "_BATCH", 2)
    monkeypatch.setattr(nets.close_look, "_VIEWS", 0)
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, **options: create(name, **options | {"pretrained": False}))

    paths = nets.train_all(data, tmp_path, steps=2)
    detectors = Detectors(list(paths), paths)
    before = run_detectors(detectors.names, retina_of(few[0].path), detectors.toolkit()).features
    assert {"survey_other", "grader_other", "haemorrhages_best_1", "close_any_best_4"} <= before.keys()
    assert np.isfinite(list(before.values())).all()

    weights = paths["lesions"].read_bytes()
    paths["lesions"].unlink()
    assert nets.train_all(data, tmp_path, steps=2)["lesions"].read_bytes() == weights
