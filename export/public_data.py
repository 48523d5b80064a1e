"""The public sets that the shipped bundles train on, and who may learn from which photograph.

Each photograph has one role:

    nets     trains the networks
    held-out never seen by a network; fits the ensemble, and is the development split
    test     read once for a bundle that is to ship
    outside  from a camera that nothing is fitted to; designs are chosen by these
"""

import csv
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import PIL.Image

from appliance.common.arrays import Image
from appliance.protocol.vocabulary import REFERABLE_GRADE
from export import jsiec
from export.sheets import Labelled

Role = Literal["nets", "held-out", "test", "outside"]
MASK_FOLDERS = ("MA", "HE", "EX", "SE")  # in the order of the lesion network's maps
_HELD_OUT_ONE_IN = 4


@dataclass(frozen=True)
class PublicPhoto:
    path: Path
    camera: str
    patient: str
    role: Role
    labels: dict[str, str]

    @property
    def grades(self) -> tuple[int, int]:
        """The lowest and the highest ICDR level that its labels allow."""
        if self.camera == "jsiec":
            return jsiec.MEANING_OF[self.labels["class"]].grades
        return int(self.labels["grade"]), int(self.labels["grade"])

    @property
    def grade(self) -> int:
        return self.grades[0]

    @property
    def other(self) -> bool | None:
        """Whether it shows disease besides DR. Proliferative DR looks like many things, so it says nothing."""
        if self.camera == "jsiec":
            return jsiec.MEANING_OF[self.labels["class"]].other
        return None if self.grade == 4 else False

    def labelled(self) -> Labelled:
        # Below moderate DR there are no exudates, so no risk of oedema.
        risk = self.labels.get("dme", "0" if self.grades[1] < REFERABLE_GRADE else None)
        return Labelled(self.path, self.grade, self.patient, None if risk is None else risk == "2")

    @property
    def poor(self) -> float:
        """How surely it is too poor to read. DeepDRiD's own `quality` fails half of its gradable photographs."""
        if self.camera == "jsiec":
            poor = jsiec.MEANING_OF[self.labels["class"]].poor
            return np.nan if poor is None else float(poor)
        if self.labels.get("artifact") == "10":
            return 1.0
        return {"1": 1.0, "4": 0.6, "6": 0.1}.get(self.labels.get("clarity", ""), 0.0)


def read_mask(photo: PublicPhoto, kind: str) -> Image:
    """255 where marked, at the photograph's size. No file means that nothing of the kind was marked."""
    path = photo.path.parents[1] / "masks" / kind / f"{photo.path.stem}.png"
    if path.exists():
        return np.asarray(np.atleast_3d(np.asarray(PIL.Image.open(path))).any(axis=2) * np.uint8(255))
    return np.zeros(PIL.Image.open(photo.path).size[::-1], np.uint8)


def label_rows(folder: Path) -> list[dict[str, str]]:
    with (folder / "labels.csv").open(newline="") as sheet:
        return list(csv.DictReader(sheet))


def _role(patient: str) -> Role:
    return "held-out" if zlib.crc32(patient.encode()) % _HELD_OUT_ONE_IN == 0 else "nets"


def masked_photos(data: Path) -> list[PublicPhoto]:
    """IDRiD's photographs with lesion masks."""
    folder = data / "idrid-lesions"
    return [
        PublicPhoto(
            folder / "images" / row["image"], "idrid", row["image"], "nets" if row["split"] == "train" else "test", row
        )
        for row in label_rows(folder)
    ]


def graded_photos(data: Path) -> list[PublicPhoto]:
    """IDRiD and DeepDRiD. No eye is both tested and trained on."""
    twin_role = {photo.path.name: photo.role for photo in masked_photos(data)}
    idrid = label_rows(data / "idrid")
    group_role: dict[str, Role] = {
        row["group"]: "nets" if twin_role[row["same_as"]] == "nets" else "held-out" for row in idrid if row["same_as"]
    }
    tested = {row["group"] for row in idrid if row["split"] == "test" and group_role.get(row["group"]) != "nets"}
    photos = []
    for row in idrid:
        # A test photograph gives way to a twin with lesion masks, and a training photograph to a twin in the test.
        if (row["split"] == "test") != (row["group"] in tested):
            continue
        role: Role = "test" if row["split"] == "test" else group_role.get(row["group"], _role(row["group"]))
        photos.append(PublicPhoto(data / "idrid/images" / row["image"], "idrid", row["group"], role, row))
    for row in label_rows(data / "deepdrid"):
        patient = f"deepdrid-{row['patient']}"
        role = _role(patient) if row["split"] == "train" else "test"
        photos.append(PublicPhoto(data / "deepdrid/images" / row["image"], "deepdrid", patient, role, row))
    return photos


def childrens_photos(data: Path) -> list[PublicPhoto]:
    """CHASE: a third camera. It has no grades; its schoolchildren are taken to be free of DR."""
    return [
        PublicPhoto(path, "chase", path.stem[:-1], "nets", {"grade": "0", "eye": path.stem[-1]})
        for path in sorted((data / "chase/images").iterdir())
    ]


def hospital_photos(data: Path) -> list[PublicPhoto]:
    """JSIEC: many diseases, and real blurred photographs. It has no patient ids."""
    return [
        PublicPhoto(
            data / "jsiec/images" / row["image"],
            "jsiec",
            row["image"],
            _role(row["image"]) if row["split"] == "train" else "test",
            row,
        )
        for row in label_rows(data / "jsiec")
    ]


def training_photos(data: Path) -> list[PublicPhoto]:
    """Every photograph without lesion masks that a network may learn from."""
    photos = graded_photos(data) + childrens_photos(data) + hospital_photos(data)
    return [photo for photo in photos if photo.role == "nets"]


def rahim_photos(data: Path) -> list[PublicPhoto]:
    """A graded camera whose terms allow measuring only."""
    return [
        PublicPhoto(data / "rahim/images" / row["image"], "rahim", row["patient"], "outside", row)
        for row in label_rows(data / "rahim")
    ]
