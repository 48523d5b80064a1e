"""Cameras and diseases that no network trained on. Designs are chosen by these, so their figures flatter."""

from collections import Counter
from pathlib import Path

import numpy as np

from appliance.capture.names import Identity
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import Outcome, Reason
from export import evaluation, jsiec
from export.papers.tables import table
from export.public_data import PublicPhoto, hospital_photos, label_rows, rahim_photos
from export.scored import Scored
from export.studies import Study


def _part(hits: list[bool]) -> str:
    return f"{sum(hits)} of {len(hits)} ({np.mean(hits):.1%})"


def figures_table(title: str, scored: dict[str, Scored]) -> str:
    figures = {f"{name} ({len(own.cases)})": own.figures() for name, own in scored.items()}
    names = next(iter(figures.values()))
    rows = [
        [name, *(format(own[name], ".3f" if "AUC" in name else ".1%") for own in figures.values())] for name in names
    ]
    healthy = (
        [verdict for verdict, grade in zip(own.verdicts, own.grades, strict=True) if grade == 0]
        for own in scored.values()
    )
    rows.append(["Healthy sent for other disease", *(_part(_sent_for_other(own)) for own in healthy)])
    return table(title, ["", *figures], rows)


def _sent_for_other(verdicts: list[Verdict]) -> list[bool]:
    return [verdict.reason == Reason.OTHER_DISEASE for verdict in verdicts]


def _tally_table(title: str, groups: dict[str, list[Verdict]]) -> str:
    rows = []
    for name, verdicts in groups.items():
        counts = Counter(verdict.outcome for verdict in verdicts)
        extras = sum(_sent_for_other(verdicts)), sum(bool(verdict.grade) for verdict in verdicts)
        rows.append([f"{name} ({len(verdicts)})", *map(str, (*(counts[outcome] for outcome in Outcome), *extras))])
    return table(title, ["", *Outcome, "For other disease", "Grade 1 or more"], rows)


def diseases_table(title: str, photos: list[PublicPhoto], study: Study) -> str:
    verdicts = evaluation.screen_all(study.bundle, [photo.path for photo in photos], study.workers)
    kinds = {
        "Serious disease besides DR": jsiec.SERIOUS,
        "Detachment": ("4",),
        "Artery occlusion": ("3",),
        "Moderate or worse DR": ("1.0", "1.1"),
        "Glaucoma or optic atrophy": ("10.0", "10.1"),
        "Blurred": ("29.0", "29.1"),
        "Healthy": ("0.0", "0.1", "0.2"),
        "All": tuple(jsiec.MEANING_OF),
    }
    pairs = list(zip(photos, verdicts, strict=True))
    return _tally_table(
        title,
        {name: [verdict for photo, verdict in pairs if photo.labels["class"] in own] for name, own in kinds.items()},
    )


def _seen(bundle: str, path: Path) -> Verdict:
    """With no name to go by, so that the eye is the anatomy's."""
    return evaluation.screener_for(bundle).screen_bytes(path.read_bytes(), Identity()).verdict


def _small_sets(study: Study) -> str:
    groups: dict[str, list[Verdict]] = {}
    eyes = []
    for name, column in (("hrf", "finding"), ("grape", "camera")):
        labels = label_rows(study.data / name)
        jobs = [(study.bundle, study.data / name / "images" / row["image"]) for row in labels]
        for row, verdict in zip(labels, study.workers.map(_seen, jobs, "Screening"), strict=True):
            groups.setdefault(f"{name.upper()}, {row[column]}", []).append(verdict)
            eyes += [verdict.eye[0].upper() == row["eye"]] if "eye" in row else []
    return (
        _tally_table("Small sets", groups) + f"On GRAPE, the anatomy alone gives the right eye for {_part(eyes)}.\n\n"
    )


def run(study: Study) -> str:
    photos = rahim_photos(study.data)
    rahim = evaluation.score(study.bundle, [photo.labelled() for photo in photos], study.workers)
    pairs = list(zip(photos, rahim.verdicts, strict=True))
    plain = [own for photo, own in pairs if own.outcome == Outcome.REFER and photo.labels["maculopathy"] == "0"]
    notes = (
        f"Referrals with no maculopathy that give oedema as the reason: "
        f"{_part([own.reason == Reason.MACULAR_OEDEMA for own in plain])}. "
        f"Advanced eyes given grade 4: {_part([own.grade == 4 for photo, own in pairs if photo.grade == 4])}.\n\n"
    )
    diseases = [photo for photo in hospital_photos(study.data) if photo.role == "held-out"]
    return (
        figures_table("A graded camera", {"rahim": rahim})
        + notes
        + _small_sets(study)
        + diseases_table("JSIEC, held out", diseases, study)
    )
