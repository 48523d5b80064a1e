"""The public sets that the shipped bundles train on, and who may learn from which photograph.

Each photograph has one role:

    nets     trains the networks
    held-out never seen by a network; fits the ensemble, and is the development split
    test     read once for a bundle that is to ship
"""

import csv
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Role = Literal["nets", "held-out", "test"]
_HELD_OUT_ONE_IN = 4


@dataclass(frozen=True)
class PublicPhoto:
    path: Path
    camera: str
    patient: str
    role: Role
    labels: dict[str, str]

    @property
    def grade(self) -> int:
        return int(self.labels["grade"])


def _rows(folder: Path) -> list[dict[str, str]]:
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
        for row in _rows(folder)
    ]


def graded_photos(data: Path) -> list[PublicPhoto]:
    """IDRiD and DeepDRiD, less the test photographs whose twins train the lesion network."""
    twin_role = {photo.path.name: photo.role for photo in masked_photos(data)}
    idrid = _rows(data / "idrid")
    group_role: dict[str, Role] = {
        row["group"]: "nets" if twin_role[row["same_as"]] == "nets" else "held-out" for row in idrid if row["same_as"]
    }
    photos = []
    for row in idrid:
        role = group_role.get(row["group"], _role(row["group"]))
        if row["split"] == "test":
            if group_role.get(row["group"]) == "nets":
                continue
            role = "test"
        photos.append(PublicPhoto(data / "idrid/images" / row["image"], "idrid", row["group"], role, row))
    for row in _rows(data / "deepdrid"):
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
